//! Lookups by name: one call for up to 20 names, or a listing when that is cheaper.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::TargetGroups;
use super::calls::{BATCH, Wanted};
use crate::aws::batch_queue::{self, fail_all, while_wanted};
use crate::aws::budget::Priority;
use crate::aws::cursor::Cursor;
use crate::resources::AwsError;
use crate::resources::target_group::{Group, GroupName, near_names};
use crate::sync::lock;

/// A longer queue means that more are coming, and they can gather while a listing runs.
const MAX_NAMES_BY_BATCH: usize = 2 * BATCH;
const SUGGESTIONS_WAIT: Duration = Duration::from_secs(3);

pub enum NameQuery {
    Name {
        name: GroupName,
        /// It may well be missing, and one missing name fails a whole batch.
        doubtful: bool,
        /// A listing of several pages lacked it. A deletion between two pages can hide a live group.
        missed_once: bool,
    },
    /// Asks only that the remembered names be refreshed.
    AllNames,
}

type Waiter = batch_queue::Waiter<NameQuery, Option<Group>>;

impl NameQuery {
    fn name(&self) -> Option<&GroupName> {
        match self {
            Self::Name { name, .. } => Some(name),
            Self::AllNames => None,
        }
    }

    fn is_doubtful(&self) -> bool {
        matches!(self, Self::Name { doubtful: true, .. })
    }
}

impl TargetGroups {
    pub(super) async fn named(
        self: &Arc<Self>,
        name: &GroupName,
    ) -> Result<Option<Group>, AwsError> {
        let doubtful = lock(&self.name_hints).was_missing(name);
        let query = NameQuery::Name {
            name: name.clone(),
            doubtful,
            missed_once: false,
        };
        let group = self.names.ask(query, || self.clone().serve_names()).await?;
        match group {
            Some(_) => lock(&self.name_hints).note_found(name),
            None => lock(&self.name_hints).note_missing(name),
        }
        Ok(group)
    }

    /// Names near a missing one. A listing is made for them only out of budget that is there already.
    pub(super) async fn suggest(
        self: &Arc<Self>,
        name: &GroupName,
        arrived: Instant,
        deadline: Instant,
    ) -> Vec<String> {
        let (recent, pages) = {
            let hints = lock(&self.name_hints);
            (hints.are_recent(arrived), hints.pages())
        };
        if !recent && self.elbv2.budget().wait_for(pages).is_zero() {
            let listing = self
                .names
                .ask(NameQuery::AllNames, || self.clone().serve_names());
            // The name is missing whether or not this succeeds.
            drop(
                tokio::time::timeout_at(deadline.min(Instant::now() + SUGGESTIONS_WAIT), listing)
                    .await,
            );
        }
        let names = lock(&self.name_hints).names();
        near_names(name, names.iter().map(AsRef::as_ref))
    }

    async fn serve_names(self: Arc<Self>) {
        while let Some(waiters) = self.names.next(self.elbv2.budget(), 1, BATCH).await {
            let pages = lock(&self.name_hints).pages() as usize;
            if listing_is_cheaper(&waiters, pages) {
                self.answer_by_listing(waiters).await;
            } else {
                self.answer_one_batch(waiters).await;
            }
        }
    }

    async fn answer_one_batch(&self, waiters: Vec<Waiter>) {
        let names = first_batch(&waiters);
        let (mut batch, rest): (Vec<Waiter>, Vec<Waiter>) =
            waiters.into_iter().partition(|waiter| {
                waiter
                    .query
                    .name()
                    .is_some_and(|name| names.iter().any(|n| n == name.as_str()))
            });
        self.names.put_back(rest);
        match while_wanted(
            &mut batch,
            self.describe(Wanted::Names(&names), Priority::Admission),
        )
        .await
        {
            Ok(None) if names.len() > 1 => {
                for waiter in &mut batch {
                    if let NameQuery::Name { doubtful, .. } = &mut waiter.query {
                        *doubtful = true;
                    }
                }
                self.names.put_back(batch);
            }
            Ok(groups) => {
                for waiter in answer_from(&groups.unwrap_or_default(), batch) {
                    waiter.answer(Ok(None));
                }
            }
            Err(AwsError::Throttled { .. }) => self.names.put_back(batch),
            Err(failure) => fail_all(batch, &failure),
        }
    }

    async fn answer_by_listing(&self, mut waiters: Vec<Waiter>) {
        let started = Instant::now();
        let (mut cursor, mut names) = (Cursor::default(), Vec::new());
        while !cursor.is_done() {
            if waiters.is_empty() {
                return;
            }
            match while_wanted(
                &mut waiters,
                self.list_page(&mut cursor, Priority::Admission),
            )
            .await
            {
                Ok(groups) => {
                    names.extend(groups.iter().map(|group| Box::from(group.name())));
                    waiters = answer_from(&groups, waiters);
                }
                Err(failure) => return fail_all(waiters, &failure),
            }
        }
        lock(&self.name_hints).note_listing(started, names.into());
        let mut unsure = Vec::new();
        for mut waiter in waiters {
            match &mut waiter.query {
                NameQuery::Name {
                    doubtful,
                    missed_once,
                    ..
                } if cursor.has_several_pages() && !*missed_once => {
                    (*doubtful, *missed_once) = (true, true);
                    unsure.push(waiter);
                }
                _ => waiter.answer(Ok(None)),
            }
        }
        self.names.put_back(unsure);
    }
}

fn listing_is_cheaper(waiters: &[Waiter], pages: usize) -> bool {
    let (mut doubtful, mut likely) = (HashSet::new(), HashSet::new());
    for Waiter { query, .. } in waiters {
        let Some(name) = query.name() else {
            return true;
        };
        if query.is_doubtful() {
            &mut doubtful
        } else {
            &mut likely
        }
        .insert(name);
    }
    let calls = doubtful.len() + likely.len().div_ceil(BATCH);
    // On a tie a listing wins if a name may be missing, as it brings the suggestions along.
    likely.len() > MAX_NAMES_BY_BATCH || calls > pages || (calls == pages && !doubtful.is_empty())
}

/// The oldest waiter's name, with as many others as can safely share its call.
fn first_batch(waiters: &[Waiter]) -> Vec<String> {
    let alone = waiters
        .first()
        .is_some_and(|waiter| waiter.query.is_doubtful());
    let queries = waiters
        .iter()
        .map(|waiter| &waiter.query)
        .filter(|query| query.is_doubtful() == alone);
    let mut seen = HashSet::new();
    let names = queries
        .filter_map(NameQuery::name)
        .filter(|name| seen.insert(*name));
    names
        .take(if alone { 1 } else { BATCH })
        .map(|name| name.as_str().to_owned())
        .collect()
}

/// Answers those whose group is among `groups`, and returns the others. Names are compared exactly,
/// so the result is the same whether or not AWS ignores case.
fn answer_from(groups: &[Group], waiters: Vec<Waiter>) -> Vec<Waiter> {
    let by_name: HashMap<&str, &Group> = groups.iter().map(|group| (group.name(), group)).collect();
    let mut unanswered = Vec::new();
    for waiter in waiters {
        match waiter
            .query
            .name()
            .and_then(|name| by_name.get(name.as_str()))
        {
            Some(&group) => waiter.answer(Ok(Some(group.clone()))),
            None => unanswered.push(waiter),
        }
    }
    unanswered
}
