//! A cache of the tags last seen on each target group.
//! A lookup uses the cache only to choose which target groups to read from AWS. This module does no I/O.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use crate::resources::Tags;
use crate::resources::target_group::{Group, GroupArn};

/// How many deleted target groups to remember.
/// The tagging API keeps listing them, and each deletion would otherwise have to be confirmed again.
const MAX_GONE: usize = 4096;

#[derive(Default)]
pub struct TagMemory {
    by_group: HashMap<GroupArn, Remembered>,
    gone: HashSet<GroupArn>,
    has_listed: bool,
}

#[derive(Debug, Default)]
pub struct Remembered {
    /// The target group's last known tags, or `None` if the target group has only been seen in a listing.
    tags: Option<Packed>,
    /// When the ELBv2 call that read these tags began, or `None` if only the tagging API has reported them.
    pub read_at: Option<Instant>,
    /// Tags that the tagging API reported after the last read from ELBv2, and that differ from what ELBv2 returned.
    pub hinted: Option<Packed>,
    /// Whether the target group was attached to a load balancer after its tags were cached. Whoever attached it may
    /// also have retagged it, so the cached tags may be stale.
    pub has_entered_service: bool,
    is_in_service: bool,
    /// Whether the last listing lacked this target group, but had several pages and so may have skipped it.
    is_missed: bool,
}

/// Tags stored as JSON to save memory.
/// A map of two short tags is twenty times larger, and there may be 100 accounts with 3,000 target groups each.
#[derive(Debug, PartialEq, Eq)]
pub struct Packed(Box<str>);

impl Packed {
    fn new(tags: &Tags) -> Self {
        Self(
            serde_json::to_string(tags)
                .unwrap_or_default()
                .as_str()
                .into(),
        )
    }

    pub fn unpack(&self) -> Tags {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

impl TagMemory {
    /// Returns a target group's cache entry, or `None` if neither ELBv2 nor the tagging API has reported its tags.
    pub fn get(&self, arn: &GroupArn) -> Option<&Remembered> {
        self.by_group.get(arn).filter(|group| group.tags.is_some())
    }

    /// Returns the cached tags, from ELBv2 or the tagging API, of the target groups that `is_wanted` accepts.
    pub fn tags_where(&self, is_wanted: impl Fn(&GroupArn) -> bool) -> impl Iterator<Item = Tags> {
        self.by_group
            .iter()
            .filter(move |(arn, _)| is_wanted(arn))
            .flat_map(|(_, group)| group.tags.iter().chain(&group.hinted))
            .map(Packed::unpack)
    }

    /// Returns a copy of `groups` in which each target group has its cached tags.
    pub fn with_tags(&self, groups: &[Group]) -> Vec<Group> {
        let tags = |group: &Group| Some(Arc::new(self.get(&group.arn)?.tags.as_ref()?.unpack()));
        groups
            .iter()
            .map(|group| Group {
                tags: tags(group),
                ..group.clone()
            })
            .collect()
    }

    pub fn count_unknown(&self, groups: &[Group]) -> usize {
        groups
            .iter()
            .filter(|group| self.get(&group.arn).is_none())
            .count()
    }

    /// Records a listing. Evicts the target groups that are missing from a one-page listing, or from two in a row.
    pub fn note_listing(&mut self, groups: &[Group], has_several_pages: bool) {
        let listed: HashSet<&GroupArn> = groups.iter().map(|group| &group.arn).collect();
        if self.gone.len() > MAX_GONE {
            self.gone.clear();
        }
        self.gone.retain(|arn| !listed.contains(arn));
        self.by_group.retain(|arn, group| {
            let was_missed = std::mem::replace(&mut group.is_missed, !listed.contains(arn));
            let is_gone = group.is_missed && (was_missed || !has_several_pages);
            self.gone
                .extend((is_gone && group.tags.is_some()).then(|| arn.clone()));
            !is_gone
        });
        for group in groups {
            let known = self.by_group.entry(group.arn.clone()).or_default();
            known.has_entered_service |=
                self.has_listed && group.is_in_service() && !known.is_in_service;
            known.is_in_service = group.is_in_service();
        }
        self.has_listed = true;
    }

    pub fn note_read(&mut self, arn: &GroupArn, tags: &Tags, began: Instant) {
        let group = self.by_group.entry(arn.clone()).or_default();
        if group.read_at <= Some(began) {
            group.tags = Some(Packed::new(tags));
            group.read_at = Some(began);
            group.hinted = None;
            group.has_entered_service = false;
        }
    }

    pub fn note_hint(&mut self, arn: GroupArn, tags: &Tags) {
        if self.gone.contains(&arn) {
            return;
        }
        let group = self.by_group.entry(arn).or_default();
        let tags = Some(Packed::new(tags));
        if group.read_at.is_none() {
            group.tags = tags;
        } else if group.tags != tags {
            group.hinted = tags;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_that_enters_service_after_its_tags_were_read_is_due_to_be_read_again() {
        // Each word is a listing in which the group is `absent`, `idle` or `serving`, or a `read` of its tags.
        for (history, is_due) in [
            ("idle read serving", true),
            ("idle read idle serving", true),
            ("absent read serving", true),
            ("idle read idle", false),
            ("serving read serving", false),
            ("idle read serving read serving", false),
        ] {
            let mut memory = TagMemory::default();
            let group = Group::example("web", &[]);
            for word in history.split(' ') {
                match word {
                    "read" => memory.note_read(&group.arn, &Tags::new(), Instant::now()),
                    "absent" => memory.note_listing(&[], false),
                    _ => memory.note_listing(&[group.clone().in_service(word == "serving")], false),
                }
            }
            assert_eq!(
                memory.get(&group.arn).unwrap().has_entered_service,
                is_due,
                "{history}"
            );
        }
    }
}
