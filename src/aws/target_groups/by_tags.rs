//! Lookups by tags.
//!
//! A listing says which groups are live. Remembered tags and the tagging API say which of them might
//! match. Those, and every group never seen before, are then read from ELBv2, and only that decides.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::calls::{BATCH, Cursor, Filter, TAGGED_PER_PAGE};
use super::tag_hints::Hint;
use super::{Answer, TargetGroups};
use crate::aws::budget::Priority;
use crate::aws::line::{fail_all, while_wanted};
use crate::sync::lock;
use crate::target_group::{Absence, Failure, Group, GroupArn, TagSelector, Tags};

const MAX_CLOSEST: usize = 10;

/// The live groups, each with the best that a search knows of its tags.
#[derive(Default)]
pub struct Findings(Vec<Group>);

impl Findings {
    pub fn answer(&self, selector: &TagSelector) -> Answer {
        let tagged = || self.0.iter().filter_map(|group| Some((group, group.tags.as_deref()?)));
        let mut matches: Vec<Group> =
            tagged().filter(|(_, tags)| selector.matches(tags)).map(|(group, _)| group.clone()).collect();
        if matches.len() > 1 {
            return Err(Absence::Ambiguous(matches));
        }
        matches.pop().ok_or_else(|| {
            let wanted = selector.tags().iter();
            let unmatched = wanted.filter(|(key, value)| !tagged().any(|(_, tags)| tags.get(*key) == Some(value)));
            let closest = closest(selector, tagged());
            Absence::NoTagMatch {
                unmatched: unmatched.map(|(key, value)| format!("{key}={value}")).collect(),
                closest: closest.into_iter().cloned().collect(),
            }
        })
    }
}

impl TargetGroups {
    pub(super) async fn tagged(self: &Arc<Self>, selector: &TagSelector) -> Result<Answer, Failure> {
        self.searches.ask(selector.clone(), || self.clone().serve_searches()).await
    }

    async fn serve_searches(self: Arc<Self>) {
        while let Some(mut waiters) = self.searches.next(self.account.budget()).await {
            let selectors: HashSet<TagSelector> = waiters.iter().map(|waiter| waiter.question.clone()).collect();
            let search = async {
                let live = self.list_all(Priority::Admission).await?;
                self.search(&live, &Vec::from_iter(&selectors), Priority::Admission).await
            };
            match while_wanted(&mut waiters, search).await {
                Ok(findings) => {
                    for waiter in waiters {
                        let answer = findings.answer(&waiter.question);
                        waiter.answer(Ok(answer));
                    }
                }
                Err(failure) => fail_all(waiters, &failure),
            }
        }
    }

    /// Reads enough tags that the findings answer each of `selectors` from reads made during this call.
    async fn search(
        &self,
        live: &[Group],
        selectors: &[&TagSelector],
        priority: Priority,
    ) -> Result<Findings, Failure> {
        if selectors.is_empty() {
            return Ok(Findings::default());
        }
        let hints = self.hints_for(live, priority).await?;
        let candidates = self.candidates(live, &hints, selectors, priority).await?;

        // By position in `live`. `None` is a group that has gone since the listing.
        let mut read: HashMap<usize, Option<Arc<Tags>>> = HashMap::new();
        let mut to_read: BTreeSet<usize> = (0..live.len()).filter(|&index| hints[index].is_none()).collect();
        to_read.extend(still_to_read(selectors, &candidates, &read));
        let unmatched = selectors.iter().zip(&candidates).find(|(_, candidates)| candidates.is_empty());
        fill_last_batch(&mut to_read, &hints, unmatched.map(|(selector, _)| *selector));
        while !to_read.is_empty() {
            for batch in Vec::from_iter(to_read).chunks(BATCH) {
                let arns: Vec<GroupArn> = batch.iter().map(|&index| live[index].arn.clone()).collect();
                let began = tokio::time::Instant::now();
                let found = self.describe_tags(&arns, priority).await?;
                let mut hints = lock(&self.tag_hints);
                found.iter().for_each(|(arn, tags)| hints.note_read(arn, tags, began));
                read.extend(batch.iter().zip(&arns).map(|(&index, arn)| (index, found.get(arn).cloned())));
            }
            to_read = still_to_read(selectors, &candidates, &read);
        }

        let best_known = live.iter().zip(hints).enumerate().map(|(index, (group, hint))| {
            let tags = read.remove(&index).unwrap_or_else(|| hint.map(|hint| hint.tags));
            Group { tags, ..group.clone() }
        });
        Ok(Findings(best_known.collect()))
    }

    /// A hint for each live group. The first search gets them from the tagging API, five times as many to a call.
    pub(super) async fn hints_for(&self, live: &[Group], priority: Priority) -> Result<Vec<Option<Hint>>, Failure> {
        let hints = lock(&self.tag_hints).for_live(live);
        let unknown = hints.iter().filter(|hint| hint.is_none()).count();
        if unknown.div_ceil(BATCH) <= live.len().div_ceil(TAGGED_PER_PAGE.into()) {
            return Ok(hints);
        }
        let mut cursor = lock(&self.tag_hints).first_pass.clone();
        while !cursor.is_done() {
            let page = self.tagged_page(&Filter::new(), &mut cursor, priority).await;
            let mut hints = lock(&self.tag_hints);
            // After a failure the pass starts again, in case it was the token that had expired.
            hints.first_pass = if page.is_ok() { cursor.clone() } else { Cursor::default() };
            page?.into_iter().for_each(|(arn, tags)| hints.note_hearsay(arn, tags));
        }
        Ok(lock(&self.tag_hints).for_live(live))
    }

    /// For each selector, the positions in `live` of the groups that might match it.
    async fn candidates(
        &self,
        live: &[Group],
        hints: &[Option<Hint>],
        selectors: &[&TagSelector],
        priority: Priority,
    ) -> Result<Vec<BTreeSet<usize>>, Failure> {
        let remembered = |selector: &&TagSelector| -> BTreeSet<usize> {
            let matches = |&index: &usize| hints[index].as_ref().is_some_and(|hint| selector.matches(&hint.tags));
            (0..live.len()).filter(matches).collect()
        };
        let mut candidates: Vec<BTreeSet<usize>> = selectors.iter().map(remembered).collect();

        // The tagging API knows of groups retagged since we read them. Selectors with the same keys share
        // a query.
        let mut filters: BTreeMap<Vec<&String>, Filter<'_>> = BTreeMap::new();
        for selector in selectors {
            {
                let filter = filters.entry(selector.tags().keys().collect()).or_default();
                for (key, value) in selector.tags() {
                    filter.entry(key).or_default().insert(value);
                }
            }
        }
        let positions: HashMap<&GroupArn, usize> = live.iter().map(|group| &group.arn).zip(0..).collect();
        for filter in filters.values() {
            let mut cursor = Cursor::default();
            while !cursor.is_done() {
                for (arn, tags) in self.tagged_page(filter, &mut cursor, priority).await? {
                    for (selector, candidates) in selectors.iter().zip(&mut candidates) {
                        if selector.matches(&tags) {
                            candidates.extend(positions.get(&arn));
                        }
                    }
                }
            }
        }
        Ok(candidates)
    }
}

/// The next candidates of each selector that two confirmed matches have not yet shown to be ambiguous.
fn still_to_read(
    selectors: &[&TagSelector],
    candidates: &[BTreeSet<usize>],
    read: &HashMap<usize, Option<Arc<Tags>>>,
) -> BTreeSet<usize> {
    let mut to_read = BTreeSet::new();
    for (selector, candidates) in selectors.iter().zip(candidates) {
        let confirmed = candidates.iter().filter_map(|index| read.get(index)?.as_deref());
        if confirmed.filter(|tags| selector.matches(tags)).count() < 2 {
            to_read.extend(candidates.iter().filter(|index| !read.contains_key(index)).take(BATCH));
        }
    }
    to_read
}

/// Uses the room left in the last call to catch retagging that the tagging API has yet to show:
/// first the groups that come close to a selector with no match, then those read longest ago.
fn fill_last_batch(to_read: &mut BTreeSet<usize>, hints: &[Option<Hint>], unmatched: Option<&TagSelector>) {
    let full = to_read.len().max(1).next_multiple_of(BATCH);
    let mut known: Vec<(usize, &Hint)> =
        (0..).zip(hints).filter_map(|(index, hint)| Some((index, hint.as_ref()?))).collect();
    known.sort_by_key(|(_, hint)| hint.read_at);
    let near = unmatched.map(|selector| closest(selector, known.iter().map(|(index, hint)| (*index, &*hint.tags))));
    for index in near.into_iter().flatten().chain(known.iter().map(|(index, _)| *index)) {
        if to_read.len() == full {
            break;
        }
        to_read.insert(index);
    }
}

/// Those of `groups` that share the best score for `selector`, if it is above nothing.
fn closest<'a, T>(selector: &TagSelector, groups: impl Iterator<Item = (T, &'a Tags)>) -> Vec<T> {
    let mut scored: Vec<(usize, T)> = groups.map(|(group, tags)| (selector.closeness(tags), group)).collect();
    scored.sort_by_key(|(score, _)| Reverse(*score));
    let best = scored.first().map_or(0, |(score, _)| *score);
    scored
        .into_iter()
        .take_while(|(score, _)| *score == best && best > 0)
        .take(MAX_CLOSEST)
        .map(|(_, group)| group)
        .collect()
}
