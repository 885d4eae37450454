//! The tags last seen on each group. For a lookup they only say which groups are worth reading.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::calls::Cursor;
use crate::target_group::{Group, GroupArn, Tags};

#[derive(Default)]
pub struct TagHints {
    by_group: HashMap<GroupArn, Hint>,
    /// How far the one pass over the tagging API has come. A search that runs out of time leaves it for the next.
    pub first_pass: Cursor,
    /// How far the watcher's endless pass over it has come.
    pub slow_pass: Cursor,
}

#[derive(Clone)]
pub struct Hint {
    pub tags: Arc<Tags>,
    /// When the call began in which ELBv2 itself said so. `None` if only the tagging API has.
    pub read_at: Option<Instant>,
    /// There has been a sign of a retag since.
    pub is_doubtful: bool,
    was_in_service: Option<bool>,
}

impl TagHints {
    /// Forgets the groups that are gone, and returns the hint for each of `live`.
    pub fn for_live(&mut self, live: &[Group]) -> Vec<Option<Hint>> {
        let arns: HashSet<&GroupArn> = live.iter().map(|group| &group.arn).collect();
        self.by_group.retain(|arn, _| arns.contains(arn));
        let hint = |group: &Group| {
            let hint = self.by_group.get_mut(&group.arn)?;
            // Whoever puts an idle group in service may well have retagged it first.
            hint.is_doubtful |= hint.was_in_service.replace(group.in_service) == Some(false) && group.in_service;
            Some(hint.clone())
        };
        live.iter().map(hint).collect()
    }

    pub fn get(&self, arn: &GroupArn) -> Option<&Hint> {
        self.by_group.get(arn)
    }

    pub fn note_read(&mut self, arn: &GroupArn, tags: &Arc<Tags>, began: Instant) {
        let known = self.by_group.get(arn);
        if known.is_some_and(|hint| hint.read_at > Some(began)) {
            return;
        }
        let was_in_service = known.and_then(|hint| hint.was_in_service);
        let hint = Hint { tags: tags.clone(), read_at: Some(began), is_doubtful: false, was_in_service };
        self.by_group.insert(arn.clone(), hint);
    }

    pub fn note_hearsay(&mut self, arn: GroupArn, tags: Tags) {
        match self.by_group.get_mut(&arn) {
            Some(hint) => hint.is_doubtful |= *hint.tags != tags,
            None => {
                let hint = Hint { tags: Arc::new(tags), read_at: None, is_doubtful: false, was_in_service: None };
                self.by_group.insert(arn, hint);
            }
        }
    }
}
