//! The in-memory state of one running rebind.

use std::mem::Discriminant;
use std::time::Duration;

use kube::api::DynamicObject;
use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

use super::error::RebindError;
use super::machine::{Checks, Observed, Storage};
use super::record::Record;
use super::shared::Shared;
use crate::kinds::binding::watching::coverage::Endpoint;
use std::collections::BTreeSet;

pub const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

pub const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// The stage that a running rebind reports to the table of all rebinds, which feeds the metrics.
#[derive(Clone, Copy)]
pub enum Progress {
    Waiting,
    Held,
    Stored,
}

pub struct Job<'a> {
    pub(super) shared: &'a Shared,
    pub(super) record: Record,
    pub(super) seen: Observed,
    pub(super) deleted_at: Option<Instant>,
    /// The binding as it was last read from the API server, if it existed.
    pub(super) live: Option<DynamicObject>,
    pub(super) create_permit: Option<SemaphorePermit<'a>>,
    pub(super) rule_permit: Option<SemaphorePermit<'a>>,
    pub(super) wait: Wait,
    /// The old binding's `targetType`, or `None` if an earlier process deleted the old binding.
    pub(super) old_target_type: Option<String>,
    pub(super) checked_at: Instant,
    pub(super) pause: Duration,
    pub(super) has_failed: bool,
    pub(super) is_resumed: bool,
    pub(super) service_gone_at: Option<Instant>,
    pub(super) reported: Option<(Discriminant<RebindError>, Instant)>,
}

impl<'a> Job<'a> {
    /// Creates the state for a new rebind. `checks` holds what the watcher has just read about the target groups.
    pub fn new(shared: &'a Shared, mut record: Record, checks: Checks) -> Self {
        if let Some(occupancy) = &checks.occupancy {
            record.note(occupancy);
        }
        Self {
            shared,
            record,
            seen: Observed {
                checks,
                longest_wait: shared.longest_wait,
                ..Observed::default()
            },
            deleted_at: None,
            live: None,
            create_permit: None,
            rule_permit: None,
            wait: Wait::new(),
            old_target_type: None,
            checked_at: Instant::now(),
            pause: SHORTEST_PAUSE,
            has_failed: false,
            is_resumed: false,
            service_gone_at: None,
            reported: None,
        }
    }

    pub fn resumed(shared: &'a Shared, record: Record) -> Self {
        let mut job = Self::new(shared, record, Checks::default());
        job.seen.storage = Storage::Found;
        job.is_resumed = true;
        job.deleted_at = Some(Instant::now());
        job
    }
}

/// The state of a rebind's wait before the delete: its start time, the Service's endpoints at that time, and whether
/// the new binding would keep the same security group rule.
pub struct Wait {
    pub began: Instant,
    pub endpoints: Option<BTreeSet<Endpoint>>,
    pub keeps_rule: Option<bool>,
}

impl Wait {
    pub fn new() -> Self {
        Self {
            began: Instant::now(),
            endpoints: None,
            keeps_rule: None,
        }
    }
}
