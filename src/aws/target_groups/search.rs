//! The search by tags, for admission, the watcher and the commands alike.
//!
//! A listing says which groups are live. Remembered tags and the tagging API say which of them might
//! match. Those, and every group never seen before, are then read from ELBv2, and only that decides.

use std::sync::Arc;

use tokio::time::Instant;

use super::planner::{Planner, Wanted};
use super::{LookupResult, TargetGroups};
use crate::aws::batches::BATCH;
use crate::aws::budget::Priority;
use crate::aws::listing_turns::Turn;
use crate::aws::loader::{Answer, Batch, Load};
use crate::resources::target_group::{Group, GroupArn, LookupError};
use crate::resources::{AwsError, TagSelector};
use crate::sync::lock;

/// After this many listings, the search leaves out a group that AWS lists but whose tags it does not find.
const MAX_LISTINGS: usize = 3;

pub struct Search {
    pub(super) source: Arc<TargetGroups>,
    pub(super) groups: Vec<Group>,
    /// If so, a deletion between two pages may have hidden a live group.
    pub(super) has_several_pages: bool,
    pub(super) listings: usize,
    /// The groups that were left out because AWS did not find their tags.
    pub(super) unreadable: Vec<GroupArn>,
    /// Only a read that began after this counts as fresh.
    began: Instant,
    priority: Priority,
    hint_failure: Option<AwsError>,
    _turn: Turn,
}

impl TargetGroups {
    /// Begins a search with the calls that admissions can spare.
    pub async fn search(self: &Arc<Self>, deadline: Instant) -> Result<Search, AwsError> {
        self.in_background(
            deadline,
            Search::begin(self.clone(), &[], Priority::Background),
        )
        .await
    }
}

impl Search {
    /// Lists the groups, and meanwhile asks the tagging API about `selectors`.
    async fn begin(
        source: Arc<TargetGroups>,
        selectors: &[&TagSelector],
        priority: Priority,
    ) -> Result<Self, AwsError> {
        let turn = source.turns.take(priority).await;
        let mut search = Self {
            source: source.clone(),
            groups: Vec::new(),
            has_several_pages: false,
            listings: 0,
            unreadable: Vec::new(),
            began: Instant::now(),
            priority,
            hint_failure: None,
            _turn: turn,
        };
        let hints = async { Ok(source.ask_for_hints(selectors).await.err()) };
        ((), search.hint_failure) = tokio::try_join!(search.list(), hints)?;
        Ok(search)
    }

    async fn list(&mut self) -> Result<(), AwsError> {
        let listing = self.source.list_all(self.priority).await?;
        lock(&self.source.memory.tags).note_listing(&listing.groups, listing.has_several_pages);
        self.groups = listing.groups;
        self.has_several_pages = listing.has_several_pages;
        self.listings += 1;
        Ok(())
    }

    /// Reads tags until the planner asks for no more. What it has read is kept if it fails or is dropped.
    pub(super) async fn read_tags(&mut self, wanted: &Wanted<'_>) -> Result<(), AwsError> {
        if wanted.is_empty() {
            return Ok(());
        }
        if self.hint_failure.is_none() {
            self.source.hint_unknown(&self.groups).await;
        }
        let mut fills_up = self.priority != Priority::Background;
        loop {
            let reads =
                self.plan(|planner| planner.next_reads(wanted, std::mem::take(&mut fills_up)));
            if reads.is_empty() {
                return Ok(());
            }
            for arns in reads.chunks(BATCH) {
                // One has gone since the listing, and whatever took its place is not in that.
                if !self.read_batch(arns).await? {
                    self.list().await?;
                    break;
                }
            }
        }
    }

    /// `false` if one of them does not exist, and the groups are to be listed again.
    async fn read_batch(&mut self, arns: &[GroupArn]) -> Result<bool, AwsError> {
        let began = Instant::now().into_std();
        let found = if self.listings < MAX_LISTINGS {
            self.source.describe_tags(arns, self.priority).await?
        } else {
            Some(
                self.source
                    .tags_of_those_that_exist(arns, self.priority)
                    .await?,
            )
        };
        let Some(found) = found else { return Ok(false) };
        let mut memory = lock(&self.source.memory.tags);
        for arn in arns {
            if let Some(tags) = found.get(arn) {
                memory.note_read(arn, tags, began);
            } else {
                self.groups.retain(|group| group.arn != *arn);
                self.unreadable.push(arn.clone());
            }
        }
        Ok(true)
    }

    fn plan<T>(&self, ask: impl FnOnce(&Planner<'_>) -> T) -> T {
        let memory = lock(&self.source.memory.tags);
        let groups = memory.with_tags(&self.groups);
        ask(&Planner::new(&memory, &groups, self.began.into_std()))
    }

    /// Without their tags.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The groups, with the tags of `arns` read afresh and those of the others as they are remembered.
    pub async fn into_tagged_groups(
        mut self,
        arns: &[GroupArn],
        deadline: Instant,
    ) -> Result<Vec<Group>, AwsError> {
        let source = self.source.clone();
        let wanted = Wanted {
            fresh: arns.iter().collect(),
            ..Wanted::default()
        };
        source
            .in_background(deadline, self.read_tags(&wanted))
            .await?;
        Ok(lock(&source.memory.tags).with_tags(&self.groups))
    }
}

/// Lookups that wait together share one search.
impl Load<TagSelector> for TargetGroups {
    type Value = LookupResult;
    const FULL: usize = usize::MAX;

    fn calls(&self) -> u32 {
        self.pages() + 1
    }

    async fn load(
        self: Arc<Self>,
        batch: &Batch<TagSelector, LookupResult>,
    ) -> Result<(), AwsError> {
        let selectors = batch.keys();
        let wanted = Wanted {
            selectors: selectors.iter().collect(),
            ..Wanted::default()
        };
        let mut search = Search::begin(self, &wanted.selectors, batch.priority).await?;
        search.read_tags(&wanted).await?;
        search.plan(|planner| {
            batch.answer(|selector| {
                let mut answer = planner.answer(selector);
                if let Err(LookupError::NoTagMatch { without_hints, .. }) = &mut answer {
                    without_hints.clone_from(&search.hint_failure);
                }
                Some(Answer::new(
                    answer,
                    search.has_several_pages && planner.turns_on_a_miss(selector),
                ))
            });
        });
        Ok(())
    }
}
