//! Lookups by tags.
//!
//! A listing says which groups are live. Remembered tags and the tagging API say which of them might
//! match. Those, and every group never seen before, are then read from ELBv2, and only that decides.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::planner::Planner;
use super::{LookupResult, TargetGroups};
use crate::aws::batch_queue::{fail_all, while_wanted};
use crate::aws::budget::Priority;
use crate::resources::target_group::LookupError;
use crate::resources::{AwsError, TagSelector};
use crate::sync::lock;

pub struct Search {
    selector: TagSelector,
    /// Its first answer turned on a group that a listing of several pages lacked.
    is_second_try: bool,
}

/// An answer, and whether a second search must bear it out.
type Outcomes = HashMap<TagSelector, (LookupResult, bool)>;

impl TargetGroups {
    pub(super) async fn tagged(
        self: &Arc<Self>,
        selector: &TagSelector,
    ) -> Result<LookupResult, AwsError> {
        let search = Search {
            selector: selector.clone(),
            is_second_try: false,
        };
        self.searches
            .ask(search, || self.clone().serve_searches())
            .await
    }

    async fn serve_searches(self: Arc<Self>) {
        let calls = || lock(&self.name_hints).pages() + 1;
        while let Some(mut waiters) = self
            .searches
            .next(self.elbv2.budget(), calls(), usize::MAX)
            .await
        {
            let selectors: HashSet<TagSelector> = waiters
                .iter()
                .map(|waiter| waiter.query.selector.clone())
                .collect();
            let outcomes =
                match while_wanted(&mut waiters, self.search(&Vec::from_iter(&selectors))).await {
                    Ok(outcomes) => outcomes,
                    Err(failure) => {
                        fail_all(waiters, &failure);
                        continue;
                    }
                };
            let mut unsure = Vec::new();
            for mut waiter in waiters {
                match outcomes.get(&waiter.query.selector) {
                    Some((answer, is_unsure)) if !is_unsure || waiter.query.is_second_try => {
                        waiter.answer(Ok(answer.clone()));
                    }
                    _ => {
                        waiter.query.is_second_try = true;
                        unsure.push(waiter);
                    }
                }
            }
            self.searches.put_back(unsure);
        }
    }

    /// Answers each of `selectors` from calls that begin after this does.
    async fn search(&self, selectors: &[&TagSelector]) -> Result<Outcomes, AwsError> {
        let since = Instant::now().into_std();
        let hints = async { Ok(self.ask_for_hints(selectors).await.err()) };
        let (listing, hint_failure) = tokio::try_join!(self.list_all(Priority::Admission), hints)?;
        if hint_failure.is_none() {
            self.hint_unknown(&listing.groups).await;
        }
        lock(&self.tag_memory).note_listing(&listing.groups, listing.has_several_pages);

        let mut is_first_read = true;
        loop {
            let reads = {
                let memory = lock(&self.tag_memory);
                let groups = memory.with_tags(&listing.groups);
                let planner = Planner::new(&memory, &groups, since);
                let reads = planner.next_reads(selectors, std::mem::take(&mut is_first_read));
                let outcome = |&selector: &&TagSelector| {
                    let mut answer = planner.answer(selector);
                    if let Err(LookupError::NoTagMatch { without_hints, .. }) = &mut answer {
                        without_hints.clone_from(&hint_failure);
                    }
                    (
                        selector.clone(),
                        (
                            answer,
                            listing.has_several_pages && planner.turns_on_a_miss(selector),
                        ),
                    )
                };
                if reads.is_empty() {
                    return Ok(selectors.iter().map(outcome).collect());
                }
                reads
            };
            self.read_tags(&reads, Priority::Admission).await?;
        }
    }
}
