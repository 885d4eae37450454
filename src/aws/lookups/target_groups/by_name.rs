//! Looks up target groups by name: one call for up to 20 names, or a full listing when that is cheaper.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::TargetGroups;
use super::calls::{Groups, Listing};
use crate::aws::Asker;
use crate::aws::lookups::recent::REUSED_FOR;
use crate::aws::rate_limit::batches::BATCH;
use crate::aws::rate_limit::loader::{Answer, Batch, Load};
use crate::resources::AwsError;
use crate::resources::target_group::{Group, GroupName, near_names};
use crate::sync::lock;

/// With more queued names than this, a full listing is preferred: more requests are probably coming, and they can queue
/// up while the listing runs.
const MAX_NAMES_BY_BATCH: usize = 2 * BATCH;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum NameQuery {
    Name(GroupName),
    /// Requests a new listing of all target groups, only to put that listing in the cache.
    AllNames,
}

impl NameQuery {
    fn name(&self) -> Option<&GroupName> {
        match self {
            Self::Name(name) => Some(name),
            Self::AllNames => None,
        }
    }
}

type NameBatch = Batch<NameQuery, Option<Group>>;

impl TargetGroups {
    pub(super) async fn named(
        self: &Arc<Self>,
        name: &GroupName,
        asker: Asker<'_>,
    ) -> Result<Option<Group>, AwsError> {
        self.names
            .load(self, NameQuery::Name(name.clone()), asker)
            .await
    }

    /// Finds a target group by name, with its tags if the admission request needs them. If a cached listing has the
    /// name, only the tags are read, because that call also proves that the target group still exists.
    pub(super) async fn named_with_tags_if_needed(
        self: &Arc<Self>,
        name: &GroupName,
        asker: Asker<'_>,
    ) -> Result<Option<Group>, AwsError> {
        let Some(admission) = asker.reusing().filter(|admission| admission.needs_tags) else {
            return self.named(name, asker).await;
        };
        if self.reusable_listing().is_none() && self.is_in_a_run_of_names() {
            self.names.load(self, NameQuery::AllNames, asker).await?;
        }
        let listed = self
            .reusable_listing()
            .and_then(|listing| listing.named(name).cloned());
        if let Some(group) = listed
            && let Some(tags) = self.tag_reads.load(self, group.arn.clone(), asker).await?
        {
            admission.note_reuse();
            return Ok(Some(Group {
                tags: Some(tags),
                ..group
            }));
        }
        self.named(name, asker).await
    }

    /// Whether recent lookups by name have used at least as many calls as listing all target groups would.
    fn is_in_a_run_of_names(&self) -> bool {
        let calls = lock(&self.name_calls);
        calls.iter().filter(|at| at.elapsed() < REUSED_FOR).count() >= self.pages() as usize
    }

    fn note_call_for_names(&self) {
        let mut calls = lock(&self.name_calls);
        calls.retain(|at| at.elapsed() < REUSED_FOR);
        calls.push(Instant::now());
    }

    /// Returns target group names similar to the missing `name`, as suggestions. If no listing is cached, it lists the
    /// target groups, but only if the rate limit allows that without waiting.
    pub(super) async fn suggest(
        self: &Arc<Self>,
        name: &GroupName,
        asker: Asker<'_>,
    ) -> Vec<String> {
        if self.recent.get().is_none() && self.elbv2.budget().wait_for(self.pages()).is_zero() {
            let listing = self.names.load(self, NameQuery::AllNames, asker);
            // Ignore a failed listing: it only supplies suggestions, and the name is missing either way.
            drop(timeout_at(asker.for_extras().deadline, listing).await);
        }
        let near = |listing: Arc<Listing>| near_names(name, listing.groups.iter().map(Group::name));
        self.recent.get().map(near).unwrap_or_default()
    }

    async fn answer_by_listing(&self, batch: &NameBatch) -> Result<(), AwsError> {
        let _turn = self.turns.take(batch.priority).await;
        let listing = self
            .list_and_keep(batch.priority, batch.serves_an_admission())
            .await?;
        batch.answer(|query| {
            let group = query.name().map(|name| listing.named(name).cloned());
            let may_be_hidden = group == Some(None) && listing.has_several_pages;
            Some(Answer::new(group.flatten(), may_be_hidden))
        });
        Ok(())
    }

    /// Looks up `names` in one call. Returns `false` if one of several target groups is missing, which fails the call.
    async fn answer_by_name(
        &self,
        names: &[&GroupName],
        batch: &NameBatch,
    ) -> Result<bool, AwsError> {
        let texts: Vec<String> = names.iter().map(|name| name.as_str().to_owned()).collect();
        self.note_call_for_names();
        let groups = self.describe(Groups::Names(&texts), batch.priority).await?;
        if groups.is_none() && names.len() > 1 {
            return Ok(false);
        }
        batch.answer(|query| {
            let name = query.name().filter(|name| names.contains(name))?;
            // AWS may match target group names case-insensitively, so compare them exactly here.
            let group = groups
                .iter()
                .flatten()
                .find(|group| group.name() == name.as_str());
            Some(Answer::Sure(group.cloned()))
        });
        Ok(true)
    }
}

impl Load<NameQuery> for TargetGroups {
    type Value = Option<Group>;
    const FULL: usize = BATCH;

    async fn load(self: Arc<Self>, batch: &NameBatch) -> Result<(), AwsError> {
        let recent = self.recent.get();
        if self.reusable_listing().is_some() {
            // A listing was cached while these requests for a listing were queued, so answer them without listing
            // again.
            batch.answer(|query| (*query == NameQuery::AllNames).then_some(Answer::Sure(None)));
        }
        let queries = batch.keys();
        // A name that the cached listing lacks may not exist, and AWS fails a whole call for one missing name. So each
        // such name needs a call of its own.
        let is_doubtful = |query: &NameQuery| {
            (query.name().zip(recent.as_ref()))
                .is_some_and(|(name, listing)| listing.named(name).is_none())
        };
        let doubtful = queries.iter().filter(|query| is_doubtful(query)).count();
        let pages = self.pages() as usize;
        let can_list_now = self.elbv2.budget().wait_for(self.pages()).is_zero();
        if queries.contains(&NameQuery::AllNames)
            || listing_is_cheaper(queries.len() - doubtful, doubtful, pages, can_list_now)
        {
            return self.answer_by_listing(batch).await;
        }
        let chosen = match queries.first() {
            Some(first) if is_doubtful(first) => batch.narrow(1, |query| query == first),
            _ => batch.narrow(BATCH, |query| !is_doubtful(query)),
        };
        let names: Vec<&GroupName> = chosen.iter().filter_map(NameQuery::name).collect();
        if names.is_empty() || self.answer_by_name(&names, batch).await? {
            return Ok(());
        }
        if names.len() >= pages {
            return self.answer_by_listing(batch).await;
        }
        for name in names {
            self.answer_by_name(&[name], batch).await?;
        }
        Ok(())
    }
}

fn listing_is_cheaper(likely: usize, doubtful: usize, pages: usize, can_list_now: bool) -> bool {
    let calls = doubtful + likely.div_ceil(BATCH);
    // A long queue of names suggests that more are coming, so list all target groups if the rate limit has calls to
    // spare.
    let has_many_names = likely > MAX_NAMES_BY_BATCH && can_list_now;
    has_many_names || calls > pages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_budget_lists_only_if_that_takes_fewer_calls() {
        for (likely, doubtful, can_list_now, lists) in [
            (40, 0, true, false),
            (60, 0, true, true),
            (60, 0, false, false),
            (161, 0, false, true),
            (1, 8, false, true),
        ] {
            assert_eq!(
                listing_is_cheaper(likely, doubtful, 8, can_list_now),
                lists,
                "{likely}, {doubtful}"
            );
        }
    }
}
