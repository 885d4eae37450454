//! The tags last seen on each group. They say which groups are worth reading; they never pick a winner.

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
}

#[derive(Clone)]
pub struct Hint {
    pub tags: Arc<Tags>,
    /// When ELBv2 itself said so. `None` if only the tagging API has.
    pub read_at: Option<Instant>,
}

impl TagHints {
    /// Forgets the groups that are gone, and returns the hint for each of `live`.
    pub fn for_live(&mut self, live: &[Group]) -> Vec<Option<Hint>> {
        let arns: HashSet<&GroupArn> = live.iter().map(|group| &group.arn).collect();
        self.by_group.retain(|arn, _| arns.contains(arn));
        live.iter().map(|group| self.by_group.get(&group.arn).cloned()).collect()
    }

    pub fn note_read(&mut self, arn: &GroupArn, tags: &Arc<Tags>) {
        self.by_group.insert(arn.clone(), Hint { tags: tags.clone(), read_at: Some(Instant::now()) });
    }

    pub fn note_hearsay(&mut self, arn: GroupArn, tags: Tags) {
        self.by_group.entry(arn).or_insert_with(|| Hint { tags: Arc::new(tags), read_at: None });
    }
}
