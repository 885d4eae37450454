//! Asks the tagging API which target groups may have which tags.
//! Its answers are only hints, so no lookup fails or waits long because of it.

use std::sync::Mutex;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::Instant;

use super::{TargetGroups, planner};
use crate::aws::lookups::cursor::Cursor;
use crate::aws::lookups::tagging::{Filter, TAGGED_PER_PAGE};
use crate::aws::rate_limit::batches::BATCH;
use crate::aws::rate_limit::budget::Priority;
use crate::resources::target_group::{Group, GroupArn};
use crate::resources::{AwsError, TagSelector};
use crate::sync::lock;

const RESOURCE_TYPE: &str = "elasticloadbalancing:targetgroup";
/// The maximum number of pages to read for one tagging API query. More pages would not help, because a selector that
/// matches so many target groups is ambiguous.
const MAX_PAGES_OF_A_QUERY: usize = 3;
/// The maximum number of tagging API queries for one search.
/// More would exceed the rate limit, and take longer than scanning all target groups.
const MAX_QUERIES: usize = 20;
/// Up to this many target groups with unknown tags are faster to read from ELBv2 than by a full tagging API scan.
const MAX_UNKNOWN: usize = 5 * BATCH;
const PASS_AGAIN_AFTER: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Hints {
    /// The position in the shared tagging API scan of all target groups.
    /// Searches and the watcher each advance the scan, and if one times out, the next continues from there.
    pass: tokio::sync::Mutex<Cursor>,
    pass_ended_at: Mutex<Option<Instant>>,
    /// The position in the watcher's slow, repeating tagging API scan of all target groups.
    slow_pass: Mutex<Cursor>,
}

impl TargetGroups {
    /// Asks the tagging API which target groups may match `selectors`. The first time, it asks for the tags of all
    /// target groups, because ELBv2 would need five times as many calls for them.
    pub(super) async fn ask_for_hints(&self, selectors: &[&TagSelector]) -> Result<(), AwsError> {
        if selectors.is_empty() {
            return Ok(());
        }
        let filters = planner::hint_filters(selectors);
        if lock(&self.memory.hints.pass_ended_at).is_none() || filters.len() > MAX_QUERIES {
            return self.pass_over_all().await;
        }
        let query = async |filter: Filter<'_>| {
            let mut cursor = Cursor::default();
            for _ in 0..MAX_PAGES_OF_A_QUERY {
                if !cursor.is_done() {
                    self.note_page(&filter, &mut cursor, Priority::Admission)
                        .await?;
                }
            }
            Ok(())
        };
        try_join_all(filters.into_iter().map(query)).await.map(drop)
    }

    /// Scans all target groups with the tagging API, if many of `groups` have unknown tags.
    /// That API returns five times as many target groups per call as ELBv2.
    pub(super) async fn hint_unknown(&self, groups: &[Group]) {
        let is_due =
            lock(&self.memory.hints.pass_ended_at).is_none_or(|at| at.elapsed() > PASS_AGAIN_AFTER);
        if is_due && lock(&self.memory.tags).count_unknown(groups) > MAX_UNKNOWN {
            drop(self.pass_over_all().await);
        }
    }

    /// Reads the next pages of the watcher's repeating tagging API scan, enough to cover the fraction `share` of the
    /// account's `groups` target groups. Returns the planned number of calls, even if the scan stops early.
    pub(super) async fn hint_some(&self, groups: usize, share: f64) -> usize {
        let pages = (groups.div_ceil(TAGGED_PER_PAGE.into()) as f64 * share).ceil() as usize;
        for _ in 0..pages {
            let mut cursor = std::mem::take(&mut *lock(&self.memory.hints.slow_pass));
            if self
                .note_page(&Filter::new(), &mut cursor, Priority::Background)
                .await
                .is_err()
                || cursor.is_done()
            {
                break;
            }
            *lock(&self.memory.hints.slow_pass) = cursor;
        }
        pages
    }

    async fn pass_over_all(&self) -> Result<(), AwsError> {
        let asked_at = Instant::now();
        loop {
            let mut cursor = self.memory.hints.pass.lock().await;
            if *lock(&self.memory.hints.pass_ended_at) >= Some(asked_at) {
                return Ok(());
            }
            let noted = self
                .note_page(&Filter::new(), &mut cursor, Priority::Admission)
                .await;
            if cursor.is_done() {
                *lock(&self.memory.hints.pass_ended_at) = Some(Instant::now());
            }
            // Restart the scan after an error, in case the pagination token has expired.
            if cursor.is_done() || (noted.is_err() && !self.tagging.is_resting()) {
                *cursor = Cursor::default();
            }
            noted?;
        }
    }

    async fn note_page(
        &self,
        filter: &Filter<'_>,
        cursor: &mut Cursor,
        priority: Priority,
    ) -> Result<(), AwsError> {
        let page = self
            .tagging
            .page(RESOURCE_TYPE, filter, cursor, priority)
            .await?;
        let mut memory = lock(&self.memory.tags);
        for (arn, tags) in page {
            if let Some(arn) = GroupArn::parse(&arn) {
                memory.note_hint(arn, &tags);
            }
        }
        Ok(())
    }
}
