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
    /// As of the last listing. It is kept apart, since a group is listed before anything is known of its tags.
    in_service: Option<HashSet<GroupArn>>,
}

#[derive(Clone, Debug, Default)]
pub struct Remembered {
    pub tags: Arc<Tags>,
    /// When the call began in which ELBv2 itself said so. `None` if only the tagging API has.
    pub read_at: Option<Instant>,
    /// Other tags that the tagging API has given since.
    pub hinted: Option<Arc<Tags>>,
    /// It has entered service since, and whoever did that may well have retagged it first.
    pub has_entered_service: bool,
    /// The last listing lacked it, but had several pages.
    is_missed: bool,
}

impl Remembered {
    pub fn versions(&self) -> impl Iterator<Item = &Tags> {
        [&self.tags]
            .into_iter()
            .chain(&self.hinted)
            .map(|tags| &**tags)
    }
}

impl TagMemory {
    pub fn get(&self, arn: &GroupArn) -> Option<&Remembered> {
        self.by_group.get(arn)
    }

    /// The groups that one listing has lacked, and no second one yet.
    pub fn missed(&self) -> impl Iterator<Item = &Remembered> {
        self.by_group.values().filter(|group| group.is_missed)
    }

    /// Each group with the tags that are remembered for it.
    pub fn with_tags(&self, groups: &[Group]) -> Vec<Group> {
        let tags = |group: &Group| {
            self.get(&group.arn)
                .map(|remembered| remembered.tags.clone())
        };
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
        let in_service: HashMap<&GroupArn, bool> = groups
            .iter()
            .map(|group| (&group.arn, group.is_in_service()))
            .collect();
        if self.gone.len() > MAX_GONE {
            self.gone.clear();
        }
        self.gone.retain(|arn| !in_service.contains_key(arn));
        let serving = groups.iter().filter(|group| group.is_in_service());
        let before = self
            .in_service
            .replace(serving.map(|group| group.arn.clone()).collect());
        self.by_group
            .retain(|arn, group| match in_service.get(arn) {
                Some(&now) => {
                    group.has_entered_service |=
                        now && before.as_ref().is_some_and(|before| !before.contains(arn));
                    group.is_missed = false;
                    true
                }
                None if has_several_pages && !std::mem::replace(&mut group.is_missed, true) => true,
                None => {
                    self.gone.insert(arn.clone());
                    false
                }
            });
    }

    pub fn note_read(&mut self, arn: &GroupArn, tags: Arc<Tags>, began: Instant) {
        let group = self.by_group.entry(arn.clone()).or_default();
        if group.read_at <= Some(began) {
            (
                group.tags,
                group.read_at,
                group.hinted,
                group.has_entered_service,
            ) = (tags, Some(began), None, false);
        }
    }

    pub fn note_hint(&mut self, arn: GroupArn, tags: Tags) {
        if self.gone.contains(&arn) {
            return;
        }
        let group = self.by_group.entry(arn).or_default();
        if group.read_at.is_none() {
            group.tags = Arc::new(tags);
        } else if *group.tags != tags {
            group.hinted = Some(Arc::new(tags));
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
            let (mut memory, group) = (TagMemory::default(), Group::example("web", &[]));
            for word in history.split(' ') {
                match word {
                    "read" => memory.note_read(&group.arn, Arc::default(), Instant::now()),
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
