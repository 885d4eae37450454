//! What a search shows of stored bindings, with calls that admissions can spare.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use tokio::time::Instant;

use super::TargetGroups;
use super::calls::{DESCRIBE_TAGS, Groups};
use super::planner::Wanted;
use super::search::Search;
use crate::aws::rate_limit::batches::BATCH;
use crate::aws::rate_limit::budget::Priority::Background;
use crate::resources::target_group::{Group, GroupArn, GroupIndex, Observation, Selector};
use crate::resources::{AwsError, Scope, TagSelector};
use crate::sync::lock;

/// What one binding holds and asks for.
#[derive(Clone, Copy)]
pub struct BindingQuery<'a> {
    pub bound: &'a GroupArn,
    pub selector: &'a Selector,
    pub scope: &'a Scope,
}

impl<'a> BindingQuery<'a> {
    fn needs_tags(&self) -> bool {
        self.tags().is_some() || !self.scope.is_empty()
    }

    /// Whether the binding holds the group or gives its name.
    fn refers_to(&self, arn: &GroupArn) -> bool {
        self.bound == arn
            || matches!(self.selector, Selector::Name(name) if name.as_str() == arn.name())
    }

    fn tags(&self) -> Option<&'a TagSelector> {
        match self.selector {
            Selector::Tags(tags) => Some(tags),
            Selector::Name(_) => None,
        }
    }
}

fn bound_needing_tags<'a>(queries: &[BindingQuery<'a>]) -> HashSet<&'a GroupArn> {
    queries
        .iter()
        .filter(|query| query.needs_tags())
        .map(|query| query.bound)
        .collect()
}

pub type Observations = Vec<Result<Observation, AwsError>>;

impl TargetGroups {
    /// Whether all of them exist and are in service. This takes [`Self::calls_to_describe`].
    pub async fn are_in_service(
        &self,
        arns: &[GroupArn],
        deadline: Instant,
    ) -> Result<bool, AwsError> {
        for batch in arns.chunks(BATCH) {
            let groups = self
                .in_background(deadline, self.describe(Groups::Arns(batch), Background))
                .await?;
            if !groups.is_some_and(|groups| groups.iter().all(Group::is_in_service)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Those of `arns` that exist, and perhaps others: by name, or from a listing if that is cheaper.
    pub async fn get_all(
        &self,
        arns: &[&GroupArn],
        deadline: Instant,
    ) -> Result<Vec<Group>, AwsError> {
        let names: BTreeSet<String> = arns.iter().map(|arn| arn.name().to_owned()).collect();
        let read = async {
            match self
                .describe_if_cheaper(&Vec::from_iter(names), &[])
                .await?
            {
                Some(groups) => Ok(groups),
                None => {
                    let _turn = self.turns.take(Background).await;
                    Ok(self.list_all(Background).await?.groups)
                }
            }
        };
        self.in_background(deadline, read).await
    }

    /// Those that exist. `None` if a listing is cheaper, or one of `likely` is missing.
    async fn describe_if_cheaper(
        &self,
        likely: &[String],
        doubtful: &[String],
    ) -> Result<Option<Vec<Group>>, AwsError> {
        // One missing name fails a whole batch.
        let batches: Vec<&[String]> = likely.chunks(BATCH).chain(doubtful.chunks(1)).collect();
        if batches.len() > self.calls_to_list() {
            return Ok(None);
        }
        let mut groups = Vec::new();
        let mut batches = batches.into_iter().peekable();
        while let Some(&batch) = batches.peek() {
            match self.describe(Groups::Names(batch), Background).await {
                Err(AwsError::Throttled { .. }) => continue,
                Ok(None) if batch.len() > 1 => return Ok(None),
                found => groups.extend(found?.unwrap_or_default()),
            }
            batches.next();
        }
        Ok(Some(groups))
    }

    pub fn calls_to_describe(groups: usize) -> usize {
        groups.div_ceil(BATCH)
    }

    pub fn calls_to_list(&self) -> usize {
        self.pages() as usize
    }
}

impl Search {
    /// What the listing shows, with the tags that are remembered. It reads only those that it cannot do without.
    pub async fn observe(
        &mut self,
        queries: &[BindingQuery<'_>],
        deadline: Instant,
    ) -> Observations {
        let source = self.source.clone();
        let wanted = Wanted {
            remembered: bound_needing_tags(queries),
            ..Wanted::default()
        };
        let read = source
            .in_background(deadline, self.read_tags(&wanted))
            .await;
        self.observations(queries, &read)
    }

    /// The same, with every group that the answers turn on read a second time, and its tags read afresh.
    pub async fn confirm(
        &mut self,
        queries: &[BindingQuery<'_>],
        deadline: Instant,
    ) -> Observations {
        let source = self.source.clone();
        loop {
            if let Err(failure) = source
                .in_background(deadline, self.read_groups_again(queries))
                .await
            {
                return queries.iter().map(|_| Err(failure.clone())).collect();
            }
            let listings = self.listings;
            let named = self.named_within_a_scope(queries);
            let wanted = Wanted {
                selectors: queries.iter().filter_map(BindingQuery::tags).collect(),
                fresh: bound_needing_tags(queries)
                    .into_iter()
                    .chain(&named)
                    .collect(),
                remembered: bound_needing_tags(queries),
            };
            let read = source
                .in_background(deadline, self.read_tags(&wanted))
                .await;
            // A new listing is itself unconfirmed.
            if self.listings == listings {
                return self.observations(queries, &read);
            }
        }
    }

    fn named_within_a_scope(&self, queries: &[BindingQuery<'_>]) -> Vec<GroupArn> {
        let index = GroupIndex::new(&self.groups);
        let named = |query: &BindingQuery<'_>| match query.selector {
            Selector::Name(name) if query.needs_tags() => Some(index.named(name)?.arn.clone()),
            _ => None,
        };
        queries.iter().filter_map(named).collect()
    }

    /// Reads again `share` of the tags that could have changed, and returns how many calls that took.
    pub async fn refresh_tags(
        &mut self,
        queries: &[BindingQuery<'_>],
        share: f64,
        deadline: Instant,
    ) -> Result<usize, AwsError> {
        let bound = bound_needing_tags(queries);
        if bound.is_empty() {
            return Ok(0);
        }
        let source = self.source.clone();
        let share = share.min(1.0);
        let mut stalest: Vec<GroupArn> =
            self.groups.iter().map(|group| group.arn.clone()).collect();
        {
            let memory = lock(&source.memory.tags);
            stalest.sort_by_cached_key(|arn| memory.get(arn).and_then(|group| group.read_at));
        }
        let (mut own, others): (Vec<&GroupArn>, Vec<&GroupArn>) =
            stalest.iter().partition(|arn| bound.contains(arn));
        own.truncate((own.len() as f64 * share).ceil() as usize);
        // Other groups get the room that is left in the last call, and at least one place in it.
        let calls = (own.len() + usize::from(!others.is_empty())).div_ceil(BATCH);
        let wanted = Wanted {
            fresh: own
                .iter()
                .chain(&others)
                .take(calls * BATCH)
                .copied()
                .collect(),
            ..Wanted::default()
        };
        source
            .in_background(deadline, self.read_tags(&wanted))
            .await?;
        if own.len() + others.len() <= wanted.fresh.len() {
            return Ok(calls);
        }
        // The tagging API shows a retag of the others in a fifth of the calls, though it may be late.
        Ok(calls + source.hint_some(self.groups.len(), share).await)
    }

    /// If the tags could not be read, the listing still answers the names.
    fn observations(
        &self,
        queries: &[BindingQuery<'_>],
        tags_read: &Result<(), AwsError>,
    ) -> Observations {
        let groups = lock(&self.source.memory.tags).with_tags(&self.groups);
        let index = GroupIndex::new(&groups);
        let observe = |query: &BindingQuery<'_>| match tags_read {
            Err(failure) if query.needs_tags() => Err(failure.clone()),
            // The group is in doubt, so the binding must not be reported as missing or be moved.
            _ if self.unreadable.iter().any(|arn| query.refers_to(arn)) => {
                Err(DESCRIBE_TAGS.did_not_find())
            }
            _ => Ok(index.observe(query.bound, query.selector, query.scope)),
        };
        queries.iter().map(observe).collect()
    }

    /// A second read of what `queries` turn on: by name, or by another listing if that is cheaper.
    async fn read_groups_again(&mut self, queries: &[BindingQuery<'_>]) -> Result<(), AwsError> {
        let by_name = |group: Group| (group.name().to_owned(), group);
        let mut names = BTreeSet::new();
        let mut unmatched = Vec::new();
        for (query, seen) in queries
            .iter()
            .zip(self.observations(queries, &Ok(())).into_iter().flatten())
        {
            names.extend(
                seen.groups()
                    .map(Group::name)
                    .chain([query.bound.name()])
                    .map(str::to_owned),
            );
            match query.selector {
                Selector::Name(name) => names.extend([name.as_str().to_owned()]),
                Selector::Tags(tags) => unmatched.extend((seen.match_count == 0).then_some(tags)),
            }
        }
        // The tags may have been put on a group that was there already.
        drop(self.source.ask_for_hints(&unmatched).await);
        let listed: HashSet<&str> = self.groups.iter().map(Group::name).collect();
        let (likely, doubtful): (Vec<String>, Vec<String>) = names
            .iter()
            .cloned()
            .partition(|name| listed.contains(name.as_str()));
        // What no group matches has no name to ask for.
        let described = if self.has_several_pages && !unmatched.is_empty() {
            None
        } else {
            self.source.describe_if_cheaper(&likely, &doubtful).await?
        };
        let second = match described {
            Some(found) => {
                self.groups.retain(|group| !names.contains(group.name()));
                found
            }
            None => {
                let listing = self.source.list_all(Background).await?;
                // A deletion between pages can hide a live group, so one miss in several pages is not enough.
                self.groups.retain(|_| listing.has_several_pages);
                listing.groups
            }
        };
        let groups: BTreeMap<String, Group> =
            self.groups.drain(..).chain(second).map(by_name).collect();
        self.groups = groups.into_values().collect();
        Ok(())
    }
}
