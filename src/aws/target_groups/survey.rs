//! Holding many bindings against one listing, with calls that admissions can spare.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::TargetGroups;
use super::calls::{BATCH, Listing, Wanted};
use crate::aws::budget::Priority::Background;
use crate::resources::AwsError;
use crate::resources::target_group::{Group, GroupArn, GroupIndex, Observation, Selector};
use crate::sync::lock;

/// What one binding holds and asks for.
#[derive(Clone, Copy)]
pub struct BindingQuery<'a> {
    pub bound: &'a GroupArn,
    pub selector: &'a Selector,
}

impl BindingQuery<'_> {
    fn is_by_tags(&self) -> bool {
        matches!(self.selector, Selector::Tags(_))
    }
}

pub type Observations = Vec<Result<Observation, AwsError>>;

/// One listing of an account's groups.
pub struct Survey {
    source: Arc<TargetGroups>,
    groups: Vec<Group>,
    has_several_pages: bool,
    began: Instant,
    deadline: Instant,
}

impl TargetGroups {
    pub async fn survey(self: &Arc<Self>, deadline: Instant) -> Result<Survey, AwsError> {
        let began = Instant::now();
        let Listing {
            groups,
            has_several_pages,
        } = self
            .elbv2
            .within(deadline, Background, self.list_all(Background))
            .await?;
        lock(&self.tag_memory).note_listing(&groups, has_several_pages);
        Ok(Survey {
            source: self.clone(),
            groups,
            has_several_pages,
            began,
            deadline,
        })
    }

    /// Whether all of them exist and are in service. This takes [`Self::calls_to_describe`].
    pub async fn are_in_service(
        &self,
        arns: &[GroupArn],
        deadline: Instant,
    ) -> Result<bool, AwsError> {
        for batch in arns.chunks(BATCH) {
            let groups = self
                .elbv2
                .within(
                    deadline,
                    Background,
                    self.describe(Wanted::Arns(batch), Background),
                )
                .await?;
            if !groups.is_some_and(|groups| groups.iter().all(|group| group.is_in_service())) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Those of `arns` that exist, and perhaps others: by name, or from a listing if that is cheaper.
    pub async fn read_groups(
        &self,
        arns: &[&GroupArn],
        deadline: Instant,
    ) -> Result<Vec<Group>, AwsError> {
        let names: BTreeSet<String> = arns.iter().map(|arn| arn.name().to_owned()).collect();
        let names = Vec::from_iter(names);
        let read = async {
            if Self::calls_to_describe(names.len()) > self.calls_to_list() {
                return Ok(self.list_all(Background).await?.groups);
            }
            let mut groups = Vec::new();
            for batch in names.chunks(BATCH) {
                match self.describe(Wanted::Names(batch), Background).await? {
                    Some(found) => groups.extend(found),
                    None => return Ok(self.list_all(Background).await?.groups),
                }
            }
            Ok(groups)
        };
        self.elbv2.within(deadline, Background, read).await
    }

    pub fn calls_to_describe(groups: usize) -> usize {
        groups.div_ceil(BATCH)
    }

    /// How many calls a listing is expected to take.
    pub fn calls_to_list(&self) -> usize {
        self.pages() as usize
    }
}

impl Survey {
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The groups, with the tags of `arns` read since the listing, and those of the others as a search would know them.
    pub async fn into_tagged_groups(self, arns: &[GroupArn]) -> Result<Vec<Group>, AwsError> {
        let read = async {
            if !arns.is_empty() {
                self.source.hint_unknown(&self.groups).await;
                let wanted: HashSet<&GroupArn> = arns.iter().collect();
                let unknown: Vec<GroupArn> = {
                    let memory = lock(&self.source.tag_memory);
                    let listed = self.groups.iter().map(|group| &group.arn);
                    listed
                        .filter(|arn| wanted.contains(arn) || memory.get(arn).is_none())
                        .cloned()
                        .collect()
                };
                self.source.read_tags(&unknown, Background).await?;
            }
            Ok(lock(&self.source.tag_memory).with_tags(&self.groups))
        };
        self.within(read).await
    }

    /// What the listing shows, with the tags that are remembered. It reads only those that it cannot do without.
    pub async fn recall(&self, queries: &[BindingQuery<'_>]) -> Observations {
        let read = self
            .within(self.read_unknown_tags(&self.groups, queries))
            .await;
        self.observe(&self.groups, queries, &read)
    }

    /// The same, with every group that the answers turn on read a second time, and its tags read since the listing.
    pub async fn confirm(&self, queries: &[BindingQuery<'_>]) -> Observations {
        let groups = match self.within(self.read_groups_again(queries)).await {
            Ok(groups) => groups,
            Err(failure) => return queries.iter().map(|_| Err(failure.clone())).collect(),
        };
        let read = self
            .within(self.read_tags_of_matches(&groups, queries))
            .await;
        self.observe(&groups, queries, &read)
    }

    /// Reads again `share` of the tags that could have changed, and returns how many calls that took.
    pub async fn refresh_tags(
        &self,
        queries: &[BindingQuery<'_>],
        share: f64,
    ) -> Result<usize, AwsError> {
        let bound: HashSet<&GroupArn> = queries
            .iter()
            .filter(|q| q.is_by_tags())
            .map(|query| query.bound)
            .collect();
        if bound.is_empty() {
            return Ok(0);
        }
        let part_of = |calls: usize| (calls as f64 * share.min(1.0)).ceil() as usize;
        let mut stalest: Vec<&GroupArn> = self.groups.iter().map(|group| &group.arn).collect();
        {
            let memory = lock(&self.source.tag_memory);
            stalest.sort_by_cached_key(|arn| memory.get(arn).and_then(|group| group.read_at));
        }
        let (own, others): (Vec<&GroupArn>, Vec<&GroupArn>) =
            stalest.into_iter().partition(|arn| bound.contains(arn));
        // Other groups get the room that is left in the last call, and at least one place in it.
        let own = &own[..part_of(own.len())];
        let calls = (own.len() + usize::from(!others.is_empty())).div_ceil(BATCH);
        let arns: Vec<GroupArn> = own
            .iter()
            .chain(&others)
            .take(calls * BATCH)
            .map(|&arn| arn.clone())
            .collect();
        self.within(self.source.read_tags(&arns, Background))
            .await?;

        if own.len() + others.len() <= arns.len() {
            return Ok(calls);
        }
        // The tagging API shows a retag of the others in a fifth of the calls, though it may be late.
        Ok(calls
            + self
                .source
                .hint_some(self.groups.len(), share.min(1.0))
                .await)
    }

    async fn within<T>(
        &self,
        work: impl Future<Output = Result<T, AwsError>>,
    ) -> Result<T, AwsError> {
        self.source
            .elbv2
            .within(self.deadline, Background, work)
            .await
    }

    /// If the tags could not be read, the listing still answers the names.
    fn observe(
        &self,
        groups: &[Group],
        queries: &[BindingQuery<'_>],
        tags_read: &Result<(), AwsError>,
    ) -> Observations {
        let groups = lock(&self.source.tag_memory).with_tags(groups);
        let index = GroupIndex::new(&groups);
        let observe = |query: &BindingQuery<'_>| match tags_read {
            Err(failure) if query.is_by_tags() => Err(failure.clone()),
            _ => Ok(index.observe(query.bound, query.selector)),
        };
        queries.iter().map(observe).collect()
    }

    /// The tags of groups that are new or doubtful, and of bound groups that only the tagging API has spoken of.
    async fn read_unknown_tags(
        &self,
        groups: &[Group],
        queries: &[BindingQuery<'_>],
    ) -> Result<(), AwsError> {
        let bound: HashSet<&GroupArn> = queries
            .iter()
            .filter(|q| q.is_by_tags())
            .map(|query| query.bound)
            .collect();
        if bound.is_empty() {
            return Ok(());
        }
        self.source.hint_unknown(groups).await;
        let unknown: Vec<GroupArn> = {
            let memory = lock(&self.source.tag_memory);
            let is_unknown = |arn: &&GroupArn| {
                memory.get(arn).is_none_or(|group| {
                    group.hinted.is_some()
                        || group.has_entered_service
                        || (group.read_at.is_none() && bound.contains(arn))
                })
            };
            groups
                .iter()
                .map(|group| &group.arn)
                .filter(is_unknown)
                .cloned()
                .collect()
        };
        self.source.read_tags(&unknown, Background).await
    }

    async fn read_tags_of_matches(
        &self,
        groups: &[Group],
        queries: &[BindingQuery<'_>],
    ) -> Result<(), AwsError> {
        self.read_unknown_tags(groups, queries).await?;
        let by_tags: Vec<BindingQuery<'_>> = queries
            .iter()
            .copied()
            .filter(BindingQuery::is_by_tags)
            .collect();
        // A read can unmatch a group, and bring the next into view.
        let mut read = HashSet::new();
        loop {
            let seen = self.observe(groups, &by_tags, &Ok(()));
            let stale: Vec<GroupArn> = {
                let memory = lock(&self.source.tag_memory);
                let is_stale = |arn: &&GroupArn| {
                    memory.get(arn).and_then(|group| group.read_at) < Some(self.began.into_std())
                };
                let involved = seen
                    .iter()
                    .flatten()
                    .flat_map(Observation::groups)
                    .map(|group| &group.arn);
                involved
                    .filter(is_stale)
                    .filter(|&arn| read.insert(arn.clone()))
                    .cloned()
                    .collect()
            };
            if stale.is_empty() {
                return Ok(());
            }
            self.source.read_tags(&stale, Background).await?;
        }
    }

    /// The listing, with a second read of what `queries` turn on: by name, or by another listing if that is cheaper.
    async fn read_groups_again(
        &self,
        queries: &[BindingQuery<'_>],
    ) -> Result<Vec<Group>, AwsError> {
        let by_name = |groups: &[Group]| -> BTreeMap<String, Group> {
            groups
                .iter()
                .map(|group| (group.name().to_owned(), group.clone()))
                .collect()
        };
        let mut groups = by_name(&self.groups);
        let (mut names, mut unmatched) = (BTreeSet::new(), Vec::new());
        for (query, seen) in queries
            .iter()
            .zip(self.observe(&self.groups, queries, &Ok(())))
        {
            names.extend(
                seen.iter()
                    .flat_map(Observation::groups)
                    .map(|group| group.name().to_owned()),
            );
            names.insert(query.bound.name().to_owned());
            match query.selector {
                Selector::Name(name) => names.extend([name.as_str().to_owned()]),
                Selector::Tags(tags) => {
                    unmatched.extend(seen.is_ok_and(|seen| seen.match_count == 0).then_some(tags))
                }
            }
        }
        if !unmatched.is_empty() {
            // The tags may have been put on a group that was there already.
            drop(self.source.ask_for_hints(&unmatched).await);
        }
        // One missing name fails a whole batch, so each that the listing lacks takes a call of its own.
        let (listed, unlisted): (Vec<String>, Vec<String>) =
            names.into_iter().partition(|n| groups.contains_key(n));
        let batches: Vec<&[String]> = listed.chunks(BATCH).chain(unlisted.chunks(1)).collect();
        // What no group matches has no name to ask for.
        let has_miss = self.has_several_pages && !unmatched.is_empty();
        let mut needs_listing = has_miss || batches.len() > self.source.calls_to_list();
        for batch in batches {
            if needs_listing {
                break;
            }
            match (self.describe_patiently(batch).await?, batch) {
                (Some(found), _) => groups.extend(by_name(&found)),
                (None, [name]) => drop(groups.remove(name)),
                (None, _) => needs_listing = true,
            }
        }
        if needs_listing {
            let second = self.source.list_all(Background).await?;
            // A deletion between pages can hide a live group, so one miss in several pages is not enough.
            if !second.has_several_pages {
                groups.clear();
            }
            groups.extend(by_name(&second.groups));
        }
        Ok(groups.into_values().collect())
    }

    async fn describe_patiently(&self, names: &[String]) -> Result<Option<Vec<Group>>, AwsError> {
        loop {
            match self.source.describe(Wanted::Names(names), Background).await {
                Err(AwsError::Throttled { .. }) => {}
                answer => return answer,
            }
        }
    }
}
