//! Asking the tagging API. What it says is only ever a hint, so nothing fails, or waits long, because of it.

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
/// Tags that so many groups carry are ambiguous whatever the rest say.
const MAX_PAGES_OF_A_QUERY: usize = 3;
/// More queries than this would outrun its budget, and take longer than a pass over all groups.
const MAX_QUERIES: usize = 20;
/// Up to this many unknown groups are quicker to read from ELBv2 than to learn in a pass.
const MAX_UNKNOWN: usize = 5 * BATCH;
const PASS_AGAIN_AFTER: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Hints {
    /// Searches and the watcher take its pages in turn, and one that runs out of time leaves it for the next.
    pass: tokio::sync::Mutex<Cursor>,
    pass_ended_at: Mutex<Option<Instant>>,
    /// The watcher's endless one.
    slow_pass: Mutex<Cursor>,
}

impl TargetGroups {
    /// Learns which groups may carry `selectors`. The first time, it learns of all groups instead, without
    /// which every one would have to be read from ELBv2.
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

    /// Learns of all groups if many of `groups` are unknown, at five times as many to a call as ELBv2 gives.
    pub(super) async fn hint_unknown(&self, groups: &[Group]) {
        let is_due =
            lock(&self.memory.hints.pass_ended_at).is_none_or(|at| at.elapsed() > PASS_AGAIN_AFTER);
        if is_due && lock(&self.memory.tags).count_unknown(groups) > MAX_UNKNOWN {
            drop(self.pass_over_all().await);
        }
    }

    /// Takes the watcher's endless pass `share` of the way over `groups` groups, and says in how many calls.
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
            // After a fault the pass starts again, in case it was the token that had expired.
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
