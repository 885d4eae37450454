//! Searches for target groups by tags, for admission requests, the watcher and the CLI commands.
//!
//! A listing shows which target groups exist. Cached tags and the tagging API show which of them might match. The tags
//! of those candidates, and of every target group not seen before, are then read from ELBv2. Only that read decides the
//! result.
//!
//! An admission request may reuse another request's listing, but only to confirm a selector's single match.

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

/// After this many listings, a search leaves out a target group that AWS lists but whose tags AWS does not find.
const MAX_LISTINGS: usize = 3;

type SearchBatch = Batch<TagSelector, LookupResult>;

pub struct Search {
    pub(super) source: Arc<TargetGroups>,
    pub(super) groups: Vec<Group>,
    /// Whether the listing had several pages, in which case a deletion between pages may have hidden a target group.
    pub(super) has_several_pages: bool,
    pub(super) listings: usize,
    /// The target groups that were left out of the search because AWS did not find their tags.
    pub(super) unreadable: Vec<GroupArn>,
    /// When the search began. Only tags that were read after this time count as fresh.
    began: Instant,
    priority: Priority,
    is_for_admission: bool,
    hint_failure: Option<AwsError>,
    _turn: Turn,
}

impl TargetGroups {
    /// Starts a search by listing all target groups, at background priority.
    pub async fn search(self: &Arc<Self>, deadline: Instant) -> Result<Search, AwsError> {
        let begin = async {
            let mut search = Search::new(self.clone(), Priority::Background, false).await;
            search.list().await.map(|()| search)
        };
        self.in_background(deadline, begin).await
    }
}

impl Search {
    /// Waits for a permit to list target groups, and returns a search that has listed nothing yet.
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

    /// Answers each selector that has exactly one match in `listing`, if that target group still exists with the tags.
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

    /// Reads from ELBv2 the target group tags that `wanted` asks for. Tags are cached as they arrive, so an error or a
    /// timeout does not lose them.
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
                // A target group was deleted after the listing. List again, to see any replacement for it.
                if !self.read_batch(arns).await? {
                    self.list().await?;
                    break;
                }
            }
        }
    }

    /// Reads and caches the tags of `arns`. Returns `false` if a target group is missing and a new listing is needed.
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

    /// Returns the listed target groups, without their tags.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// Returns the listed target groups. The tags of `arns` are read again, and the other tags come from the cache.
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

/// Tag lookups that are queued at the same time share one search of the target groups.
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
