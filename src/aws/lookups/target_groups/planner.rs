//! Decides which AWS calls a target group search by tags makes, and what it may conclude. This module does no I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use super::LookupResult;
use super::tag_memory::TagMemory;
use crate::aws::lookups::tagging::{Filter, VALUES_PER_FILTER};
use crate::aws::rate_limit::batches::BATCH;
use crate::resources::target_group::{Group, GroupArn, GroupIndex, LookupError, MAX_MATCHES};
use crate::resources::{TagSelector, Tags};

/// The target groups whose tags a search must read, in addition to every target group with no cached tags.
#[derive(Default)]
pub struct Wanted<'a> {
    /// The tag selectors to search for. The tags of every target group that may match a selector are read again.
    pub selectors: Vec<&'a TagSelector>,
    /// Target groups whose tags must be read again, even if they are cached.
    pub fresh: HashSet<&'a GroupArn>,
    /// Target groups whose tags are read only if no ELBv2 read of them is cached. If this set is not empty, the search
    /// also reads the tags of any target group that shows signs of having been retagged.
    pub remembered: HashSet<&'a GroupArn>,
}

impl<'a> Wanted<'a> {
    pub fn matches_of(selectors: &'a [TagSelector]) -> Self {
        Self {
            selectors: selectors.iter().collect(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.selectors.is_empty() && self.fresh.is_empty() && self.remembered.is_empty()
    }
}

/// Returns tagging API filters that together cover every selector. Selectors with the same tag keys share a filter.
pub fn hint_filters<'a>(selectors: &[&'a TagSelector]) -> Vec<Filter<'a>> {
    let mut by_keys: BTreeMap<Vec<&String>, Vec<&TagSelector>> = BTreeMap::new();
    for &selector in selectors {
        by_keys
            .entry(selector.tags().keys().collect())
            .or_default()
            .push(selector);
    }
    let filter = |selectors: &[&'a TagSelector]| {
        let mut filter = Filter::new();
        for (key, value) in selectors.iter().flat_map(|selector| selector.tags()) {
            filter.entry(key).or_default().insert(value);
        }
        filter
    };
    by_keys
        .values()
        .flat_map(|selectors| selectors.chunks(VALUES_PER_FILTER))
        .map(filter)
        .collect()
}

/// A search's view of the listed target groups and their cached tags. It is rebuilt after each round of tag reads.
pub struct Planner<'a> {
    memory: &'a TagMemory,
    /// The listed target groups, with their cached tags.
    groups: &'a [Group],
    index: GroupIndex<'a>,
    /// The tags of cached target groups that the listing lacks: deleted, skipped by pagination, or created since.
    unlisted: Vec<Tags>,
    /// Target groups whose tags in the tagging API differ from those last read from ELBv2, with the differing tags.
    retagged: Vec<(&'a Group, Tags)>,
    /// When the search began. Only tags that were read after this time may decide the result.
    since: Instant,
}

impl<'a> Planner<'a> {
    pub fn new(memory: &'a TagMemory, groups: &'a [Group], since: Instant) -> Self {
        let index = GroupIndex::new(groups);
        let hinted =
            |group: &'a Group| Some((group, memory.get(&group.arn)?.hinted.as_ref()?.unpack()));
        Self {
            memory,
            groups,
            unlisted: memory.tags_where(|arn| index.get(arn).is_none()).collect(),
            retagged: groups.iter().filter_map(hinted).collect(),
            index,
            since,
        }
    }

    pub fn is_fresh(&self, group: &Group) -> bool {
        self.memory.get(&group.arn).and_then(|known| known.read_at) >= Some(self.since)
    }

    /// Returns the target groups whose tags must still be read.
    /// With `fills_up`, the last call is padded with target groups whose tags may have changed unnoticed.
    pub fn next_reads(&self, wanted: &Wanted<'_>, fills_up: bool) -> Vec<GroupArn> {
        let stale = || self.groups.iter().filter(|group| !self.is_fresh(group));
        let is_due = |group: &&Group| {
            self.memory.get(&group.arn).is_none_or(|known| {
                wanted.fresh.contains(&group.arn)
                    || (known.read_at.is_none() && wanted.remembered.contains(&group.arn))
                    || (!wanted.remembered.is_empty()
                        && (known.hinted.is_some() || known.has_entered_service))
            })
        };
        let mut reads: Vec<&Group> = stale().filter(is_due).collect();
        let mut unmatched = None;
        for &selector in &wanted.selectors {
            let mut candidates = self.index.matching(selector);
            candidates.sort_by_key(|group| !group.is_in_service());
            candidates.extend(
                self.retagged_to_match(selector)
                    .filter(|group| !self.is_fresh(group)),
            );
            if candidates.is_empty() {
                unmatched.get_or_insert(selector);
            }
            reads.extend(
                candidates
                    .into_iter()
                    .take(MAX_MATCHES)
                    .filter(|group| !self.is_fresh(group)),
            );
        }
        let mut chosen = HashSet::new();
        reads.retain(|group| chosen.insert(&group.arn));
        if fills_up {
            let room = reads.len().max(1).next_multiple_of(BATCH) - reads.len();
            let mut stalest: Vec<&Group> = stale().collect();
            stalest.sort_by_cached_key(|group| {
                self.memory
                    .get(&group.arn)
                    .map(|known| (!known.has_entered_service, known.read_at))
            });
            let closest = unmatched
                .into_iter()
                .flat_map(|selector| self.closest(selector));
            let spare = closest
                .chain(stalest)
                .filter(|group| !self.is_fresh(group) && chosen.insert(&group.arn));
            reads.extend(spare.take(room));
        }
        reads.into_iter().map(|group| group.arn.clone()).collect()
    }

    fn retagged_to_match(&self, selector: &TagSelector) -> impl Iterator<Item = &'a Group> {
        let matching = self
            .retagged
            .iter()
            .filter(|(_, tags)| selector.matches(tags));
        matching.map(|(group, _)| *group)
    }

    /// Returns the only target group that matches `selector`. Returns `None` if there is not exactly one, or if cached
    /// tags or the tagging API suggest that another target group may match too.
    pub fn sole_match<'s>(&'s self, selector: &'s TagSelector) -> Option<&'s Group> {
        let [only] = self.index.matching(selector)[..] else {
            return None;
        };
        let mut retagged = self.retagged_to_match(selector);
        (retagged.all(|group| group.arn == only.arn || self.is_fresh(group))
            && !self.turns_on_a_miss(selector))
        .then_some(only)
    }

    /// Whether a target group that the listing skipped could change the result for `selector`.
    pub fn turns_on_a_miss(&self, selector: &TagSelector) -> bool {
        let could_match = || self.unlisted.iter().any(|tags| selector.matches(tags));
        match self.index.matching(selector).len() {
            0 => true,
            1 => could_match(),
            _ => false,
        }
    }

    /// Returns the search result for `selector`. Call this only after [`Self::next_reads`] returns nothing.
    pub fn answer(&self, selector: &TagSelector) -> LookupResult {
        match self.index.matching(selector)[..] {
            [only] => Ok(only.clone()),
            [] => {
                let lacking = selector
                    .tags()
                    .iter()
                    .filter(|(key, value)| self.index.carrying(key, value).is_empty());
                Err(LookupError::NoTagMatch {
                    unmatched: lacking
                        .map(|(key, value)| format!("{key}={value}"))
                        .collect(),
                    closest: self.closest(selector).into_iter().cloned().collect(),
                    without_hints: None,
                })
            }
            ref several => Err(LookupError::Ambiguous(
                several.iter().copied().cloned().collect(),
            )),
        }
    }

    /// Returns the target groups whose tags come closest to `selector`, or nothing if no target group comes close.
    fn closest(&self, selector: &TagSelector) -> Vec<&'a Group> {
        let score = |group: &'a Group| Some((selector.closeness(group.tags.as_deref()?), group));
        let mut scored: Vec<(usize, &Group)> = self.groups.iter().filter_map(score).collect();
        scored.sort_by_key(|(score, _)| Reverse(*score));
        let best = scored.first().map_or(0, |(score, _)| *score);
        let closest = scored
            .into_iter()
            .take_while(|(score, _)| *score == best && best > 0);
        closest.take(MAX_MATCHES).map(|(_, group)| group).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::time::Duration;

    use super::*;

    /// What AWS has, and what a replica remembers of it.
    struct Account {
        groups: Vec<Group>,
        memory: TagMemory,
        now: Instant,
    }

    fn selector(text: &str) -> TagSelector {
        TagSelector::parse(text).unwrap()
    }

    fn group(name: &str, app: &str) -> Group {
        Group::example(name, &[("app", app), ("env", "prod")])
    }

    impl Account {
        /// The groups `g0` and so on, each tagged with its name, all known from the tagging API.
        fn warm(count: usize) -> Self {
            let groups = (0..count)
                .map(|index| format!("g{index}"))
                .map(|name| group(&name, &name))
                .collect();
            let mut account = Self {
                groups,
                memory: TagMemory::default(),
                now: Instant::now(),
            };
            (0..count).for_each(|index| account.hint(index));
            account
        }

        fn hint(&mut self, index: usize) {
            let group = &self.groups[index];
            self.memory
                .note_hint(group.arn.clone(), group.tags.as_ref().unwrap());
        }

        /// The calls to `DescribeTags`, and each answer as a name, `none` or `several`, with `?` if it is unsure.
        fn search(&mut self, selectors: &[TagSelector]) -> (usize, Vec<String>) {
            self.now += Duration::from_secs(1);
            self.memory.note_listing(&self.groups, true);
            let wanted = Wanted::matches_of(selectors);
            let mut calls = 0;
            loop {
                let known = self.memory.with_tags(&self.groups);
                let planner = Planner::new(&self.memory, &known, self.now);
                let reads = planner.next_reads(&wanted, calls == 0);
                let describe = |selector: &&TagSelector| {
                    let word = match planner.answer(selector) {
                        Ok(group) => group.name().to_owned(),
                        Err(LookupError::Ambiguous(_)) => "several".to_owned(),
                        Err(_) => "none".to_owned(),
                    };
                    if planner.turns_on_a_miss(selector) {
                        word + "?"
                    } else {
                        word
                    }
                };
                if reads.is_empty() {
                    return (calls, wanted.selectors.iter().map(describe).collect());
                }
                calls += reads.len().div_ceil(BATCH);
                for group in self
                    .groups
                    .iter()
                    .filter(|group| reads.contains(&group.arn))
                {
                    self.memory
                        .note_read(&group.arn, group.tags.as_ref().unwrap(), self.now);
                }
            }
        }

        fn find(&mut self, text: &str) -> (usize, String) {
            let (calls, mut answers) = self.search(&[selector(text)]);
            (calls, answers.remove(0))
        }
    }

    #[test]
    fn no_filter_has_more_values_than_the_tagging_api_takes() {
        let texts = (0..45)
            .map(|index| format!("app=g{index},env=prod"))
            .chain(["team=shop".into()]);
        let selectors: Vec<TagSelector> = texts.map(|text| selector(&text)).collect();
        let filters = hint_filters(&Vec::from_iter(&selectors));
        let sizes: Vec<Vec<usize>> = filters
            .iter()
            .map(|filter| filter.values().map(BTreeSet::len).collect())
            .collect();
        assert_eq!(sizes, [vec![20, 1], vec![20, 1], vec![5, 1], vec![1]]);
    }

    #[test]
    fn two_hundred_selectors_take_ten_reads() {
        let names: Vec<String> = (0..200).map(|index| format!("g{}", index * 5)).collect();
        let selectors: Vec<TagSelector> = names
            .iter()
            .map(|name| selector(&format!("app={name}")))
            .collect();
        assert_eq!(Account::warm(1000).search(&selectors), (10, names));
    }

    #[test]
    fn tags_that_every_group_carries_take_one_read() {
        assert_eq!(Account::warm(1000).find("env=prod"), (1, "several".into()));
    }

    #[test]
    fn a_group_that_nothing_has_spoken_of_is_always_read() {
        let mut account = Account::warm(100);
        account.groups.push(group("new", "g7"));
        assert_eq!(account.find("app=g7"), (1, "several".into()));
    }

    #[test]
    fn a_hint_is_followed_up_only_if_it_matches_and_never_decides() {
        let mut account = Account::warm(200);
        (0..10).for_each(|_| drop(account.find("app=g0")));
        for index in 0..200 {
            account.groups[index] = group(&format!("g{index}"), &format!("moved{index}"));
            account.hint(index);
        }
        account.groups[150] = group("g150", "again");
        assert_eq!(account.find("app=moved199"), (1, "g199".into()));
        assert_eq!(account.find("app=moved150").1, "none?");
    }

    #[test]
    fn a_remembered_match_that_a_listing_lacks_is_unsure_only_once() {
        let mut account = Account::warm(100);
        let old = std::mem::replace(&mut account.groups[7], group("new", "g7"));
        assert_eq!(account.find("app=g7").1, "new?");
        assert_eq!(account.find("app=g7").1, "new");
        account.memory.note_hint(old.arn, &old.tags.unwrap());
        assert_eq!(
            account.find("app=g7").1,
            "new",
            "the tagging API still lists it"
        );
    }

    #[test]
    fn whatever_is_remembered_a_group_is_only_given_if_it_carries_the_tags_now() {
        let mut found = 0;
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut account = Account::warm(60);
            for _ in 0..40 {
                let index = random.usize(..60);
                let app = format!("g{}", random.usize(..60));
                account.groups[index] = group(&format!("g{index}"), &app);
                if random.bool() {
                    account.hint(index);
                }
                let wanted = format!("app=g{}", random.usize(..60));
                let (_, answer) = account.find(&wanted);
                let carries =
                    |group: &&Group| selector(&wanted).matches(group.tags.as_ref().unwrap());
                let carriers: Vec<&str> = account
                    .groups
                    .iter()
                    .filter(carries)
                    .map(Group::name)
                    .collect();
                match answer.trim_end_matches('?') {
                    "none" => {}
                    "several" => assert!(carriers.len() > 1, "seed {seed}"),
                    name => {
                        assert!(carriers.contains(&name), "seed {seed}");
                        found += 1;
                    }
                }
            }
        }
        assert!(found > 500, "only {found} of 2,000 searches found a group");
    }
}
