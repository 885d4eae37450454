//! Lookups by tags.
//!
//! A listing says which groups are live. Remembered tags and the tagging API say which of them might
//! match. Those, and every group never seen before, are then read from ELBv2, and only that decides.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::planner::Planner;
use super::{LookupResult, TargetGroups};
use crate::aws::budget::Priority;
use crate::aws::loader::{Answer, Batch, Load};
use crate::resources::target_group::LookupError;
use crate::resources::{AwsError, TagSelector};
use crate::sync::lock;

/// An answer, and whether a second search must bear it out.
type Outcomes = HashMap<TagSelector, (LookupResult, bool)>;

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
        let outcomes = self.search(&Vec::from_iter(&batch.keys())).await?;
        batch.answer(|selector| {
            let (answer, is_unsure) = outcomes.get(selector)?;
            Some(Answer::new(answer.clone(), *is_unsure))
        });
        Ok(())
    }
}

impl TargetGroups {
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
