//! What the steps of a rebind have observed. These types hold only observations, and `next_step` draws the conclusions.

use std::time::Duration;

use crate::cluster::ClusterError;
use crate::kinds::binding::occupancy::Occupancy;
use crate::kinds::binding::watching::coverage::Coverage;
use crate::kinds::binding::watching::state::BoundGroup;
use crate::resources::target_group::{Group, GroupArn};
use crate::watch::rebind::error::RebindError;

/// The sequence number of a step in a rebind, counted from 1. The value 0 means that something has not happened yet, or
/// that the watcher observed it before the rebind began.
pub type Moment = u64;

#[derive(Debug, Default)]
pub struct Observed {
    /// The number of the rebind step that is running, or that ran last.
    pub now: Moment,
    pub storage: Storage,
    /// The time since arnhook last sent a delete for the old binding, or `None` if it has sent none. A resumed rebind
    /// assumes that the earlier process sent a delete.
    pub since_delete: Option<Duration>,
    pub history: History,
    pub was_recreated: bool,
    /// How long the binding's Service has been missing, if it existed when the rebind began.
    pub without_service: Option<Duration>,
    /// Whether another binding already points to the new target group.
    pub is_group_taken: bool,
    pub has_restored_managers: bool,
    /// How many times this rebind has tried to remove the controller's finalizer from the old binding.
    pub finalizer_removals: u32,
    /// The longest time that a rebind may wait for health checks (`--rebind-wait`). `waited` is how much has passed.
    pub longest_wait: Duration,
    pub waited: Duration,
    /// Whether the Service's endpoints have changed since the rebind began to wait.
    pub have_pods_changed: bool,
    /// Whether this rebind holds the permit that makes bindings with security group rules rebind one at a time.
    pub has_rule_permit: bool,
    pub has_create_permit: bool,
    /// The object that had the binding's name when it was last read, in step number `binding_at`.
    pub binding: Option<Live>,
    pub binding_at: Moment,
    pub checks: Checks,
    pub checks_age: Duration,
}

/// The results of the checks in one attempt at a rebind. After a failure, all checks are made again.
#[derive(Debug, Default)]
pub struct Checks {
    /// Why the rebind's last step failed.
    pub failure: Option<RebindError>,
    /// The API server's errors for the writes that failed because the binding had changed or was gone.
    pub lost_races: Vec<ClusterError>,
    pub bound_group: Option<BoundGroup>,
    pub new_group: Option<NewGroup>,
    pub occupancy: Option<Occupancy>,
    /// The last known health of the Service's pods in the new target group. A failed read leaves it unchanged.
    pub coverage: Option<Coverage>,
    pub at: Moments,
}

/// The number of the rebind step in which each check, dry run or wait last took place.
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
    /// Another replica or an earlier process stored the rebind's record, and this replica has not taken it over yet.
    Found,
    Stored,
    /// Another replica now holds the rebind's record, and will finish the rebind.
    TakenOver,
    /// Someone has deleted the ConfigMap that held the rebind's record, which cancels the rebind.
    Removed,
}

/// Whether the rebind's record includes the last changes made to the old binding before it was deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum History {
    #[default]
    Unread,
    Read,
    Lost,
}

/// What the API server has under the name of the binding that is being rebound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Live {
    Old(Old),
    Terminating,
    Absent,
    NamespaceGone,
    /// The new binding exists and has this ARN, whether arnhook or a GitOps tool created it.
    Recreated(Option<GroupArn>),
}

/// How the old binding in the cluster differs from the version in the rebind's record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Old {
    pub has_finalizer: bool,
    pub is_other_version: bool,
    /// Whether the old binding has changed in a field that would be copied to the new binding.
    pub is_edited: bool,
    /// Whether the `rebind-to` annotation has changed. It is compared separately, as it is not copied to the new
    /// binding.
    pub has_other_request: bool,
    /// Whether the binding may no longer be rebound, for example because someone has added another finalizer.
    pub is_ineligible: bool,
}

#[derive(Debug)]
pub enum NewGroup {
    Matches(Group),
    /// The new target group no longer exists, or the binding's selector does not match it.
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

    /// Records the pods' health in the new target group. `None` means that the read failed, and keeps the previous
    /// value.
    pub fn saw_coverage(&mut self, coverage: Option<Coverage>) {
        self.checks.coverage = coverage.or(self.checks.coverage.take());
        self.checks.at.coverage = self.now;
    }
}
