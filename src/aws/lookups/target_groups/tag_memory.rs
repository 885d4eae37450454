//! The tags last seen on each group. For a lookup they only say which groups are worth reading. No I/O.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use crate::resources::Tags;
use crate::resources::target_group::{Group, GroupArn};

/// The tagging API goes on listing deleted groups, and each would otherwise be confirmed as gone again.
const MAX_GONE: usize = 4096;

#[derive(Default)]
pub struct TagMemory {
    by_group: HashMap<GroupArn, Remembered>,
    gone: HashSet<GroupArn>,
    has_listed: bool,
}

#[derive(Debug, Default)]
pub struct Remembered {
    /// `None` for a group that has only been listed.
    tags: Option<Packed>,
    /// When the call began in which ELBv2 itself said so. `None` if only the tagging API has.
    pub read_at: Option<Instant>,
    /// Other tags that the tagging API has given since.
    pub hinted: Option<Packed>,
    /// It has entered service since, and whoever did that may well have retagged it first.
    pub has_entered_service: bool,
    is_in_service: bool,
    /// The last listing lacked it, but had several pages.
    is_missed: bool,
}

/// Tags as JSON. As a map, two short ones take twenty times the memory, and there may be 100 accounts of 3,000 groups.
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
    /// `None` if nothing has spoken of its tags.
    pub fn get(&self, arn: &GroupArn) -> Option<&Remembered> {
        self.by_group.get(arn).filter(|group| group.tags.is_some())
    }

    /// Returns the tags, read or hinted, of the groups that `is_wanted` accepts.
    pub fn tags_where(&self, is_wanted: impl Fn(&GroupArn) -> bool) -> impl Iterator<Item = Tags> {
        self.by_group
            .iter()
            .filter(move |(arn, _)| is_wanted(arn))
            .flat_map(|(_, group)| group.tags.iter().chain(&group.hinted))
            .map(Packed::unpack)
    }

    /// Each group with the tags that are remembered for it.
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

    /// Forgets the groups that a listing of one page lacks, or that two in a row have lacked.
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
