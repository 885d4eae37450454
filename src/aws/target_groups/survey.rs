//! Holding many bindings against one listing, with calls that admissions can spare.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::TargetGroups;
use super::calls::{BATCH, Cursor, Filter, GROUPS_PER_PAGE, TAGGED_PER_PAGE, Wanted};
use crate::aws::budget::Priority::Background;
use crate::sync::lock;
use crate::target_group::{Failure, Group, GroupArn, GroupIndex, Observation, Selector};

/// What one binding holds and asks for.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub bound: &'a GroupArn,
    pub selector: &'a Selector,
}

impl Query<'_> {
    fn is_by_tags(&self) -> bool {
        matches!(self.selector, Selector::Tags(_))
    }
}

pub type Observations = Vec<Result<Observation, Failure>>;

/// One listing of an account's groups.
pub struct Survey {
    source: Arc<TargetGroups>,
    groups: Vec<Group>,
    began: Instant,
    deadline: Instant,
}

impl TargetGroups {
    pub async fn survey(self: &Arc<Self>, deadline: Instant) -> Result<Survey, Failure> {
        let began = Instant::now();
        let groups = self.account.within(deadline, Background, self.list_all(Background)).await?;
        Ok(Survey { source: self.clone(), groups, began, deadline })
    }

    /// Whether all of them exist and are in service. This takes [`Self::calls_to_describe`].
    pub async fn are_in_service(&self, arns: &[GroupArn], deadline: Instant) -> Result<bool, Failure> {
        for batch in arns.chunks(BATCH) {
            let groups =
                self.account.within(deadline, Background, self.describe(Wanted::Arns(batch), Background)).await?;
            if !groups.is_some_and(|groups| groups.iter().all(|group| group.in_service)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn calls_to_describe(groups: usize) -> usize {
        groups.div_ceil(BATCH)
    }

    /// How many calls a listing is expected to take.
    pub fn calls_to_list(&self) -> usize {
        lock(&self.name_hints).pages() as usize
    }

    /// Reads and remembers the tags of `arns`. What it has read is kept if it fails or is dropped.
    async fn read_tags(&self, arns: &[GroupArn]) -> Result<(), Failure> {
        for batch in arns.chunks(BATCH) {
            let began = Instant::now();
            let found = self.describe_tags(batch, Background).await?;
            let mut hints = lock(&self.tag_hints);
            for arn in batch {
                // One that has gone since the listing carries no tags.
                hints.note_read(arn, &found.get(arn).cloned().unwrap_or_default(), began);
            }
        }
        Ok(())
    }
}

impl Survey {
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// What the listing shows, with the tags that are remembered. It reads only those that it cannot do without.
    pub async fn recall(&self, queries: &[Query<'_>]) -> Observations {
        let read = self.within(self.read_unknown_tags(&self.groups, queries)).await;
        self.observe(&self.groups, queries, &read)
    }

    /// The same, with every group that the answers turn on read a second time, and its tags read since the listing.
    pub async fn confirm(&self, queries: &[Query<'_>]) -> Observations {
        let groups = match self.within(self.read_groups_again(queries)).await {
            Ok(groups) => groups,
            Err(failure) => return queries.iter().map(|_| Err(failure.clone())).collect(),
        };
        let read = self.within(self.read_tags_of_matches(&groups, queries)).await;
        self.observe(&groups, queries, &read)
    }

    /// Reads again `share` of the tags that could have changed, and returns how many calls that took.
    pub async fn refresh_tags(&self, queries: &[Query<'_>], share: f64) -> Result<usize, Failure> {
        let bound: HashSet<&GroupArn> = queries.iter().filter(|q| q.is_by_tags()).map(|query| query.bound).collect();
        if bound.is_empty() {
            return Ok(0);
        }
        let part_of = |calls: usize| (calls as f64 * share.min(1.0)).ceil() as usize;
        let mut stalest: Vec<&GroupArn> = self.groups.iter().map(|group| &group.arn).collect();
        {
            let hints = lock(&self.source.tag_hints);
            stalest.sort_by_cached_key(|arn| hints.get(arn).and_then(|hint| hint.read_at));
        }
        let (own, others): (Vec<&GroupArn>, Vec<&GroupArn>) = stalest.into_iter().partition(|arn| bound.contains(arn));
        // Other groups get the room that is left in the last call, and at least one place in it.
        let own = &own[..part_of(own.len())];
        let calls = (own.len() + usize::from(!others.is_empty())).div_ceil(BATCH);
        let arns: Vec<GroupArn> = own.iter().chain(&others).take(calls * BATCH).map(|&arn| arn.clone()).collect();
        self.within(self.source.read_tags(&arns)).await?;

        if own.len() + others.len() <= arns.len() {
            return Ok(calls);
        }
        // The tagging API shows a retag of the others in a fifth of the calls, though it may be late.
        let pages = part_of(self.groups.len().div_ceil(TAGGED_PER_PAGE.into()));
        for _ in 0..pages {
            let mut cursor = std::mem::take(&mut lock(&self.source.tag_hints).slow_pass);
            let Ok(page) = self.within(self.source.tagged_page(&Filter::new(), &mut cursor, Background)).await else {
                break;
            };
            let mut hints = lock(&self.source.tag_hints);
            hints.slow_pass = if cursor.is_done() { Cursor::default() } else { cursor };
            for (arn, tags) in page {
                // A group that it lists wrongly is forgotten again at the next listing.
                hints.note_hearsay(arn, tags);
            }
        }
        Ok(calls + pages)
    }

    async fn within<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.source.account.within(self.deadline, Background, work).await
    }

    fn with_tags(&self, groups: &[Group]) -> Vec<Group> {
        let hints = lock(&self.source.tag_hints);
        let tags = |group: &Group| hints.get(&group.arn).map(|hint| hint.tags.clone());
        groups.iter().map(|group| Group { tags: tags(group), ..group.clone() }).collect()
    }

    /// If the tags could not be read, the listing still answers the names.
    fn observe(&self, groups: &[Group], queries: &[Query<'_>], tags_read: &Result<(), Failure>) -> Observations {
        let groups = self.with_tags(groups);
        let index = GroupIndex::new(&groups);
        let observe = |query: &Query<'_>| match tags_read {
            Err(failure) if query.is_by_tags() => Err(failure.clone()),
            _ => Ok(index.observe(query.bound, query.selector)),
        };
        queries.iter().map(observe).collect()
    }

    /// The tags of groups that are new or doubtful, and of bound groups that only the tagging API has spoken of.
    async fn read_unknown_tags(&self, groups: &[Group], queries: &[Query<'_>]) -> Result<(), Failure> {
        let bound: HashSet<&GroupArn> = queries.iter().filter(|q| q.is_by_tags()).map(|query| query.bound).collect();
        if bound.is_empty() {
            return Ok(());
        }
        let hints = self.source.hints_for(groups, Background).await?;
        let unknown = groups.iter().zip(hints).filter(|(group, hint)| {
            hint.as_ref().is_none_or(|hint| hint.is_doubtful || (hint.read_at.is_none() && bound.contains(&group.arn)))
        });
        self.source.read_tags(&unknown.map(|(group, _)| group.arn.clone()).collect::<Vec<_>>()).await
    }

    async fn read_tags_of_matches(&self, groups: &[Group], queries: &[Query<'_>]) -> Result<(), Failure> {
        self.read_unknown_tags(groups, queries).await?;
        let by_tags: Vec<Query<'_>> = queries.iter().copied().filter(Query::is_by_tags).collect();
        // A read can unmatch a group, and bring the next into view.
        let mut read = HashSet::new();
        loop {
            let seen = self.observe(groups, &by_tags, &Ok(()));
            let stale: Vec<GroupArn> = {
                let hints = lock(&self.source.tag_hints);
                let is_stale = |arn: &&GroupArn| hints.get(arn).and_then(|hint| hint.read_at) < Some(self.began);
                let involved = seen.iter().flatten().flat_map(Observation::groups).map(|group| &group.arn);
                involved.filter(is_stale).filter(|&arn| read.insert(arn.clone())).cloned().collect()
            };
            if stale.is_empty() {
                return Ok(());
            }
            self.source.read_tags(&stale).await?;
        }
    }

    /// The listing, with a second read of what `queries` turn on: by name, or by another listing if that is cheaper.
    async fn read_groups_again(&self, queries: &[Query<'_>]) -> Result<Vec<Group>, Failure> {
        let by_name = |groups: &[Group]| -> BTreeMap<String, Group> {
            groups.iter().map(|group| (group.name().to_owned(), group.clone())).collect()
        };
        let mut groups = by_name(&self.groups);
        let mut names = BTreeSet::new();
        for (query, seen) in queries.iter().zip(self.observe(&self.groups, queries, &Ok(()))) {
            names.extend(seen.iter().flat_map(Observation::groups).map(|group| group.name().to_owned()));
            names.insert(query.bound.name().to_owned());
            if let Selector::Name(name) = query.selector {
                names.insert(name.as_str().to_owned());
            }
        }
        // One missing name fails a whole batch, so each that the listing lacks takes a call of its own.
        let (listed, unlisted): (Vec<String>, Vec<String>) = names.into_iter().partition(|n| groups.contains_key(n));
        let batches: Vec<&[String]> = listed.chunks(BATCH).chain(unlisted.chunks(1)).collect();
        let mut needs_listing = batches.len() > self.source.calls_to_list();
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
            if second.len() < GROUPS_PER_PAGE.into() && self.groups.len() <= GROUPS_PER_PAGE.into() {
                groups.clear();
            }
            groups.extend(by_name(&second));
        }
        Ok(groups.into_values().collect())
    }

    async fn describe_patiently(&self, names: &[String]) -> Result<Option<Vec<Group>>, Failure> {
        loop {
            match self.source.describe(Wanted::Names(names), Background).await {
                Err(Failure::Throttled { .. }) => {}
                answer => return answer,
            }
        }
    }
}
