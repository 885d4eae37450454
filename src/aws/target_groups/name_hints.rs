//! What earlier lookups showed. It picks the cheapest calls and feeds suggestions; it never answers a lookup.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use tokio::time::Instant;

use super::calls::GROUPS_PER_PAGE;
use crate::resources::target_group::GroupName;

const MAX_MISSING: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1023);
/// Each page after the first makes a listing good for this much longer, which bounds what typos can cost.
const REUSE_PER_PAGE: Duration = Duration::from_secs(5);

pub struct NameHints {
    listed_at: Option<Instant>,
    names: Arc<[Box<str>]>,
    /// Asked for on their own, so that a typo retried for ever does not fail the batches of others.
    missing: LruCache<GroupName, ()>,
}

impl Default for NameHints {
    fn default() -> Self {
        Self {
            listed_at: None,
            names: Arc::default(),
            missing: LruCache::sparse(MAX_MISSING),
        }
    }
}

impl NameHints {
    pub fn note_listing(&mut self, started: Instant, names: Arc<[Box<str>]>) {
        (self.listed_at, self.names) = (Some(started), names);
    }

    pub fn note_missing(&mut self, name: &GroupName) {
        self.missing.put(name.clone(), ());
    }

    pub fn note_found(&mut self, name: &GroupName) {
        self.missing.pop(name);
    }

    pub fn was_missing(&self, name: &GroupName) -> bool {
        self.missing.contains(name)
    }

    /// How many calls a listing is expected to take.
    pub fn pages(&self) -> u32 {
        u32::try_from(self.names.len().div_ceil(GROUPS_PER_PAGE.into()))
            .unwrap_or(u32::MAX)
            .max(1)
    }

    pub fn names(&self) -> Arc<[Box<str>]> {
        self.names.clone()
    }

    /// Whether the names are new enough to suggest from, for a request that came at `arrived`.
    pub fn are_recent(&self, arrived: Instant) -> bool {
        self.listed_at
            .is_some_and(|at| at + REUSE_PER_PAGE * (self.pages() - 1) >= arrived)
    }
}
