//! The search by tags, for admission, the watcher and the commands alike.
//!
//! A listing says which groups are live. Remembered tags and the tagging API say which of them might
//! match. Those, and every group never seen before, are then read from ELBv2, and only that decides.
//!
//! An admission may reuse another admission's listing, but only to confirm a selector's one match.

use std::sync::Arc;

use tokio::time::Instant;

use super::calls::Listing;
use super::planner::{Planner, Wanted};
use super::{LookupResult, TargetGroups};
use crate::aws::rate_limit::batches::BATCH;
use crate::aws::rate_limit::budget::Priority;
use crate::aws::rate_limit::listing_turns::Turn;
use crate::aws::rate_limit::loader::{Answer, Batch, Load};
use crate::resources::target_group::{Group, GroupArn, LookupError};
use crate::resources::{AwsError, TagSelector};
use crate::sync::lock;

/// After this many listings, the search leaves out a group that AWS lists but whose tags it does not find.
const MAX_LISTINGS: usize = 3;

type SearchBatch = Batch<TagSelector, LookupResult>;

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
    is_for_admission: bool,
    hint_failure: Option<AwsError>,
    _turn: Turn,
}

impl TargetGroups {
    /// Begins a search with the calls that admissions can spare.
    pub async fn search(self: &Arc<Self>, deadline: Instant) -> Result<Search, AwsError> {
        let begin = async {
            let mut search = Search::new(self.clone(), Priority::Background, false).await;
            search.list().await.map(|()| search)
        };
        self.in_background(deadline, begin).await
    }
}

impl Search {
    /// Waits for a turn, and returns a search that has no groups yet.
    async fn new(source: Arc<TargetGroups>, priority: Priority, is_for_admission: bool) -> Self {
        Self {
            _turn: source.turns.take(priority).await,
            source,
            groups: Vec::new(),
            has_several_pages: false,
            listings: 0,
            unreadable: Vec::new(),
            began: Instant::now(),
            priority,
            is_for_admission,
            hint_failure: None,
        }
    }

    async fn list(&mut self) -> Result<(), AwsError> {
        let listing = if self.is_for_admission {
            Arc::unwrap_or_clone(self.source.list_and_keep(self.priority, true).await?)
        } else {
            self.source.list_all(self.priority).await?
        };
        lock(&self.source.memory.tags).note_listing(&listing.groups, listing.has_several_pages);
        self.groups = listing.groups;
        self.has_several_pages = listing.has_several_pages;
        self.listings += 1;
        Ok(())
    }

    /// Answers the selectors that have one match in `listing`, if that group still exists and carries the tags.
    async fn confirm_matches(
        &mut self,
        listing: &Listing,
        batch: &SearchBatch,
    ) -> Result<(), AwsError> {
        self.groups.clone_from(&listing.groups);
        let mut selectors = batch.keys();
        self.plan(|planner| selectors.retain(|selector| planner.sole_match(selector).is_some()));
        if selectors.is_empty() {
            return Ok(());
        }
        let wanted = Wanted::matches_of(&selectors);
        let source = self.source.clone();
        let (read, hints) = tokio::join!(
            self.read_tags(&wanted),
            source.ask_for_hints(&wanted.selectors)
        );
        self.hint_failure = hints.err();
        read?;
        self.plan(|planner| {
            batch.answer_by_reuse(|selector| {
                let group = planner
                    .sole_match(selector)
                    .filter(|group| planner.is_fresh(group))?;
                selectors.contains(selector).then(|| Ok(group.clone()))
            });
        });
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
        self.reusable_listing().map_or(self.pages() + 1, |_| 1)
    }

    async fn load(self: Arc<Self>, batch: &SearchBatch) -> Result<(), AwsError> {
        let mut search =
            Search::new(self.clone(), batch.priority, batch.serves_an_admission()).await;
        if let Some(listing) = self.reusable_listing().filter(|_| batch.may_reuse()) {
            search.confirm_matches(&listing, batch).await?;
        }
        let selectors = batch.keys();
        if selectors.is_empty() {
            return Ok(());
        }
        let wanted = Wanted::matches_of(&selectors);
        let hints = async { Ok(self.ask_for_hints(&wanted.selectors).await.err()) };
        ((), search.hint_failure) = tokio::try_join!(search.list(), hints)?;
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
