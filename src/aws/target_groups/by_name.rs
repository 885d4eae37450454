//! Lookups by name: one call for up to 20 names, or a listing when that is cheaper.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::TargetGroups;
use super::calls::Groups;
use crate::aws::Asker;
use crate::aws::batches::BATCH;
use crate::aws::cursor::Cursor;
use crate::aws::loader::{Answer, Batch, Load};
use crate::resources::AwsError;
use crate::resources::target_group::{Group, GroupName, near_names};
use crate::sync::lock;

/// A longer queue means that more are coming, and they can gather while a listing runs.
const MAX_NAMES_BY_BATCH: usize = 2 * BATCH;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum NameQuery {
    Name(GroupName),
    /// Asks only that the remembered names be refreshed.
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
        let group = self
            .names
            .load(self, NameQuery::Name(name.clone()), asker)
            .await?;
        match group {
            Some(_) => lock(&self.memory.names).note_found(name),
            None => lock(&self.memory.names).note_doubtful(name),
        }
        Ok(group)
    }

    /// Names near a missing one. A listing is made for them only out of budget that is there already.
    pub(super) async fn suggest(
        self: &Arc<Self>,
        name: &GroupName,
        arrived: Instant,
        asker: Asker<'_>,
    ) -> Vec<String> {
        let are_recent = lock(&self.memory.names).are_recent(arrived);
        if !are_recent && self.elbv2.budget().wait_for(self.pages()).is_zero() {
            let listing = self.names.load(self, NameQuery::AllNames, asker);
            // The name is missing whether or not this succeeds.
            drop(timeout_at(asker.for_extras().deadline, listing).await);
        }
        let names = lock(&self.memory.names).names();
        near_names(name, names.split_whitespace())
    }

    async fn answer_by_listing(&self, batch: &NameBatch) -> Result<(), AwsError> {
        let _turn = self.turns.take(batch.priority).await;
        let started = Instant::now();
        let mut cursor = Cursor::default();
        let mut names = String::new();
        while !cursor.is_done() {
            if !batch.is_wanted() {
                return Ok(());
            }
            let groups = self.list_page(&mut cursor, batch.priority).await?;
            names.extend(groups.iter().flat_map(|group| [group.name(), " "]));
            answer_from(&groups, batch);
        }
        let mut hints = lock(&self.memory.names);
        hints.note_listing(started, &names);
        batch.answer(|query| {
            let name = query.name().inspect(|name| hints.note_doubtful(name));
            Some(Answer::new(
                None,
                name.is_some() && cursor.has_several_pages(),
            ))
        });
        Ok(())
    }
}

impl Load<NameQuery> for TargetGroups {
    type Value = Option<Group>;
    const FULL: usize = BATCH;

    async fn load(self: Arc<Self>, batch: &NameBatch) -> Result<(), AwsError> {
        let queries = batch.keys();
        // One missing name fails a whole call, so each that may well be missing needs its own.
        let is_doubtful = |query: &NameQuery| {
            query
                .name()
                .is_some_and(|name| lock(&self.memory.names).is_doubtful(name))
        };
        let doubtful = queries.iter().filter(|query| is_doubtful(query)).count();
        let can_list_now = self.elbv2.budget().wait_for(self.pages()).is_zero();
        if queries.contains(&NameQuery::AllNames)
            || listing_is_cheaper(
                queries.len() - doubtful,
                doubtful,
                self.pages() as usize,
                can_list_now,
            )
        {
            return self.answer_by_listing(batch).await;
        }
        let chosen = match queries.first() {
            Some(first) if is_doubtful(first) => batch.narrow(1, |query| query == first),
            _ => batch.narrow(BATCH, |query| !is_doubtful(query)),
        };
        let names: Vec<&GroupName> = chosen.iter().filter_map(NameQuery::name).collect();
        if names.is_empty() {
            return Ok(());
        }
        let texts: Vec<String> = names.iter().map(|name| name.as_str().to_owned()).collect();
        match self.describe(Groups::Names(&texts), batch.priority).await? {
            None if names.len() > 1 => names
                .iter()
                .for_each(|name| lock(&self.memory.names).note_doubtful(name)),
            groups => {
                answer_from(&groups.unwrap_or_default(), batch);
                batch.answer(|_| Some(Answer::Sure(None)));
            }
        }
        Ok(())
    }
}

fn listing_is_cheaper(likely: usize, doubtful: usize, pages: usize, can_list_now: bool) -> bool {
    let calls = doubtful + likely.div_ceil(BATCH);
    // Only calls that are there to spare are bet on more names coming.
    let is_crowd = likely > MAX_NAMES_BY_BATCH && can_list_now;
    // On a tie a listing wins if a name may be missing, as it brings the suggestions along.
    is_crowd || calls > pages || (calls == pages && doubtful > 0)
}

/// Answers those whose group is among `groups`. Names are compared exactly, so the result is the same whether
/// or not AWS ignores case.
fn answer_from(groups: &[Group], batch: &NameBatch) {
    let by_name: HashMap<&str, &Group> = groups.iter().map(|group| (group.name(), group)).collect();
    batch.answer(|query| {
        Some(Answer::Sure(Some(
            (*by_name.get(query.name()?.as_str())?).clone(),
        )))
    });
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
            (1, 7, false, true),
        ] {
            assert_eq!(
                listing_is_cheaper(likely, doubtful, 8, can_list_now),
                lists,
                "{likely}, {doubtful}"
            );
        }
    }
}
