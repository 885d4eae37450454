//! What the steps of a rebind have observed. These are facts only, and `next_step` draws the conclusions.

use std::time::Duration;

use crate::cluster::ClusterError;
use crate::kinds::binding::occupancy::Occupancy;
use crate::kinds::binding::watching::coverage::Coverage;
use crate::kinds::binding::watching::state::BoundGroup;
use crate::resources::target_group::{Group, GroupArn};
use crate::watch::rebind::error::RebindError;

/// The number of a step, counted from 1. It is 0 for what has not happened, and for what the watcher found beforehand.
pub type Moment = u64;

#[derive(Debug, Default)]
pub struct Observed {
    /// The step that is being taken, or was taken last.
    pub now: Moment,
    pub storage: Storage,
    /// How long ago a delete of ours was last sent, or may have been sent by an earlier process.
    pub since_delete: Option<Duration>,
    pub history: History,
    pub was_recreated: bool,
    /// How long the Service that the binding had has been gone.
    pub without_service: Option<Duration>,
    /// Another binding holds the new group.
    pub is_group_taken: bool,
    pub has_restored_managers: bool,
    /// How often we have tried to take the controller's finalizer off.
    pub swap_tries: u32,
    /// `--rebind-wait`, and how much of it has passed.
    pub longest_wait: Duration,
    pub waited: Duration,
    /// The Service's endpoints are not those that the wait began with.
    pub have_pods_changed: bool,
    /// No other binding with a rule swaps while this rebind has the turn.
    pub has_rule_turn: bool,
    pub has_create_turn: bool,
    /// What stood under the binding's name at `binding_at`.
    pub binding: Option<Live>,
    pub binding_at: Moment,
    pub checks: Checks,
    pub checks_age: Duration,
}

/// What holds for one attempt. It is all found out anew after a failure.
#[derive(Debug, Default)]
pub struct Checks {
    /// Why the last step failed.
    pub failure: Option<RebindError>,
    /// The answers to the writes that found the binding changed or gone.
    pub lost_races: Vec<ClusterError>,
    pub bound_group: Option<BoundGroup>,
    pub new_group: Option<NewGroup>,
    pub occupancy: Option<Occupancy>,
    /// The last that was read. A failed read leaves it as it was.
    pub coverage: Option<Coverage>,
    pub at: Moments,
}

/// When each of these was last read, or last happened.
#[derive(Debug, Default)]
pub struct Moments {
    pub bound_group: Moment,
    pub new_group: Moment,
    pub occupancy: Moment,
    pub coverage: Moment,
    pub dry_run: Moment,
    pub wait: Moment,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    #[default]
    NotYet,
    /// Another replica or an earlier process stored the record, and this one has yet to take it over.
    Found,
    Stored,
    /// Another replica holds the record now, and will finish the rebind.
    TakenOver,
    /// Someone has deleted the record, which cancels the rebind.
    Removed,
}

/// Whether the record holds the old binding as it was when it went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum History {
    #[default]
    Unread,
    Read,
    Lost,
}

/// What stands under the binding's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Live {
    Old(Old),
    Terminating,
    Absent,
    NamespaceGone,
    /// The new binding. It is as good if a GitOps tool made it first.
    Recreated(Option<GroupArn>),
}

/// The old binding, and how it differs from the version that the record held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Old {
    pub has_finalizer: bool,
    pub is_other_version: bool,
    /// It differs in something that the new binding would have.
    pub is_edited: bool,
    /// Its `rebind-to` has changed, which the new binding would not show.
    pub has_other_request: bool,
    /// It may no longer be rebound, for example because it has gained another finalizer.
    pub is_ineligible: bool,
}

#[derive(Debug)]
pub enum NewGroup {
    Matches(Group),
    /// It is gone, or the selector does not match it.
    NoMatch,
}

impl Observed {
    pub fn saw(&mut self, binding: Live) {
        self.binding = Some(binding);
        self.binding_at = self.now;
    }

    pub fn saw_bound_group(&mut self, group: BoundGroup) {
        self.checks.bound_group = Some(group);
        self.checks.at.bound_group = self.now;
    }

    pub fn saw_new_group(&mut self, group: NewGroup) {
        self.checks.new_group = Some(group);
        self.checks.at.new_group = self.now;
    }

    pub fn saw_occupancy(&mut self, occupancy: Occupancy) {
        self.checks.occupancy = Some(occupancy);
        self.checks.at.occupancy = self.now;
    }

    /// `None` if the read failed.
    pub fn saw_coverage(&mut self, coverage: Option<Coverage>) {
        self.checks.coverage = coverage.or(self.checks.coverage.take());
        self.checks.at.coverage = self.now;
    }
}
