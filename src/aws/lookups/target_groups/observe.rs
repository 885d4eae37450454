//! Checks existing TargetGroupBindings against the target groups in AWS, at background priority.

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

/// What the watcher needs to check one binding: its current target group, its selector, and the scope tags that tell
/// this cluster's target groups from those of other clusters.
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

    /// Whether the binding is bound to this target group, or selects it by name.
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
    /// Whether all the target groups in `arns` exist and are attached to a load balancer.
    /// [`Self::calls_to_describe`] gives the number of AWS calls that this takes.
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

    /// Returns the target groups in `arns` that exist, and possibly others.
    /// It reads them by name, or lists all target groups if that is cheaper.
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

    /// Describes target groups by name, and returns those that exist. `likely` names share calls, and `doubtful` names
    /// do not. Returns `None` if the caller must list all target groups: that is cheaper, or a shared call failed
    /// because a name is missing.
    async fn describe_if_cheaper(
        &self,
        likely: &[String],
        doubtful: &[String],
    ) -> Result<Option<Vec<Group>>, AwsError> {
        // One missing name fails a whole call, so each name that may be missing gets a call of its own.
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
    /// Returns the state of each binding's target groups, from the listing and cached tags.
    /// It reads tags from AWS only where the cache is not enough.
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

    /// Returns the state of each binding's target groups like [`Self::observe`], but first reads every relevant target
    /// group and its tags a second time.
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
            // Reading tags lists the target groups again if one was deleted. A single listing can skip a target group,
            // so in that case loop to read the target groups a second time.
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

    /// Refreshes the oldest cached target group tags, up to the fraction `share`. Returns the number of AWS calls.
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
        // Unbound target groups fill the spare room in the last call. Leave room for at least one, so that their tags
        // are refreshed too.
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
        // Check the other target groups for tag changes with the tagging API, because it needs a fifth as many calls as
        // ELBv2, although its data can lag.
        Ok(calls + source.hint_some(self.groups.len(), share).await)
    }

    /// Returns the state of each binding's target groups. A failed tag read fails only the bindings that need tags.
    fn observations(
        &self,
        queries: &[BindingQuery<'_>],
        tags_read: &Result<(), AwsError>,
    ) -> Observations {
        let groups = lock(&self.source.memory.tags).with_tags(&self.groups);
        let index = GroupIndex::new(&groups);
        let observe = |query: &BindingQuery<'_>| match tags_read {
            Err(failure) if query.needs_tags() => Err(failure.clone()),
            // AWS lists the target group but did not find its tags. Return an error, so that the watcher neither
            // reports the target group as missing nor rebinds the binding.
            _ if self.unreadable.iter().any(|arn| query.refers_to(arn)) => {
                Err(DESCRIBE_TAGS.did_not_find())
            }
            _ => Ok(index.observe(query.bound, query.selector, query.scope)),
        };
        queries.iter().map(observe).collect()
    }

    /// Reads the target groups that `queries` depend on a second time: by name, or by a new listing if that is cheaper.
    async fn read_groups_again(&mut self, queries: &[BindingQuery<'_>]) -> Result<(), AwsError> {
        let by_name = |group: Group| (group.name().to_owned(), group);
        let (names, unmatched) = to_read_again(queries, self.observations(queries, &Ok(())));
        // Ask the tagging API about the selectors without a match, because a target group may have been given matching
        // tags since its tags were cached.
        drop(self.source.ask_for_hints(&unmatched).await);
        let listed: HashSet<&str> = self.groups.iter().map(Group::name).collect();
        let (likely, doubtful): (Vec<String>, Vec<String>) = names
            .iter()
            .cloned()
            .partition(|name| listed.contains(name.as_str()));
        // A tag selector without a match gives no name to look up, so only a new listing can confirm that result.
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
                // A deletion between pages can hide a target group, so if the new listing has several pages, also keep
                // the target groups from the earlier listing.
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

/// Returns the names of the target groups that `queries` depend on, and the tag selectors that match nothing.
fn to_read_again<'a>(
    queries: &[BindingQuery<'a>],
    observations: Observations,
) -> (BTreeSet<String>, Vec<&'a TagSelector>) {
    let mut names = BTreeSet::new();
    let mut unmatched = Vec::new();
    for (query, seen) in queries.iter().zip(observations) {
        let Ok(seen) = seen else { continue };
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
    (names, unmatched)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_group_does_not_keep_a_later_bindings_group_from_being_read_again() {
        let [unreadable, web] = ["unreadable", "web"].map(|name| {
            let arn = format!("arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/{name}/0123456789abcdef");
            let tags = TagSelector::parse(&format!("app={name}")).unwrap();
            (GroupArn::parse(&arn).unwrap(), Selector::Tags(tags))
        });
        let scope = &Scope::default();
        let queries = [&unreadable, &web].map(|(bound, selector)| BindingQuery {
            bound,
            selector,
            scope,
        });
        let observations = vec![
            Err(DESCRIBE_TAGS.did_not_find()),
            Ok(GroupIndex::new(&[]).observe(&web.0, &web.1, scope)),
        ];
        let (names, unmatched) = to_read_again(&queries, observations);
        assert_eq!(Vec::from_iter(names), ["web"]);
        assert_eq!(unmatched, [queries[1].tags().unwrap()]);
    }
}
