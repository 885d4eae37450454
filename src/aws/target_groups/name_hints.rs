//! What earlier lookups showed. It picks the cheapest calls and feeds suggestions; it never answers a lookup.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use tokio::time::Instant;

use super::calls::GROUPS_PER_PAGE;
use crate::resources::target_group::GroupName;

const MAX_DOUBTFUL: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1023);
/// Each page after the first makes a listing good for this much longer, which bounds what typos can cost.
const REUSE_PER_PAGE: Duration = Duration::from_secs(5);

pub struct NameHints {
    listed_at: Option<Instant>,
    /// With spaces between them.
    names: Arc<str>,
    count: usize,
    /// Asked for on their own, so that a typo retried for ever does not fail the batches of others.
    doubtful: LruCache<GroupName, ()>,
}

impl Default for NameHints {
    fn default() -> Self {
        Self {
            listed_at: None,
            names: Arc::default(),
            count: 0,
            doubtful: LruCache::sparse(MAX_DOUBTFUL),
        }
    }
}

impl NameHints {
    pub fn note_listing(&mut self, started: Instant, names: &str) {
        self.listed_at = Some(started);
        self.count = names.split_whitespace().count();
        self.names = names.into();
    }

    /// It was missing, or in a call that failed for a missing name.
    pub fn note_doubtful(&mut self, name: &GroupName) {
        self.doubtful.put(name.clone(), ());
    }

    pub fn note_found(&mut self, name: &GroupName) {
        self.doubtful.pop(name);
    }

    pub fn is_doubtful(&self, name: &GroupName) -> bool {
        self.doubtful.contains(name)
    }

    /// How many calls a listing is expected to take.
    pub fn pages(&self) -> u32 {
        u32::try_from(self.count.div_ceil(GROUPS_PER_PAGE.into()))
            .unwrap_or(u32::MAX)
            .max(1)
    }

    pub fn names(&self) -> Arc<str> {
        self.names.clone()
    }

    /// Whether the names are new enough to suggest from, for a request that came at `arrived`.
    pub fn are_recent(&self, arrived: Instant) -> bool {
        self.listed_at
            .is_some_and(|at| at + REUSE_PER_PAGE * (self.pages() - 1) >= arrived)
    }
}
