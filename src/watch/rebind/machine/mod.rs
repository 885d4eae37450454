//! Decides what a rebind does next. `next_step` is a pure function of the stored record and of what the steps observed.
//!
//! A rebind dry-runs the new binding, waits for as long as waiting loses no traffic, stores its record and deletes the
//! old binding. It then waits for the controller's finalizer, creates the new binding and restores its field managers.
//! If the old target group has been deleted, the rebind removes the finalizer itself before the delete.
//!
//! Anything unknown or out of date is read by a step of its own, so a rebind can resume wherever an earlier process
//! stopped.

mod observed;

use std::collections::BTreeSet;
use std::time::Duration;

pub use self::observed::{Checks, History, Live, NewGroup, Observed, Old, Storage};
use super::error::RebindError;
use super::record::Record;
use crate::kinds::binding::occupancy::Occupancy;
use crate::kinds::binding::watching::coverage::Coverage;
use crate::kinds::binding::watching::rebind::{Trigger, contradiction};
use crate::kinds::binding::watching::state::BoundGroup;
use crate::resources::target_group::{Group, GroupArn};

/// How long after it was sent a delete may still take effect. This is longer than the API server works on a request.
const DELETE_MAY_LAND: Duration = Duration::from_mins(2);
const FINALIZER_PATIENCE: Duration = Duration::from_mins(2);
/// How long a rebind waits for the old target group to be deleted. If Terraform is going to destroy that target group,
/// it does so right after it has moved the listener.
const OLD_GROUP_WAIT: Duration = Duration::from_secs(30);
/// The most times that a rebind tries to remove the controller's finalizer. One try may not be enough, because the
/// controller adds the finalizer back as soon as it notices.
const MAX_FINALIZER_REMOVALS: u32 = 5;
/// How long a rebind waits for the binding's missing Service before it ends. The wait is for an upgrade that deletes
/// the Service and creates it again.
const SERVICE_PATIENCE: Duration = Duration::from_mins(1);
/// How many conflicting writes a rebind retries at once. After this many, it assumes that something keeps refusing
/// them.
const MAX_LOST_RACES: usize = 10;
/// How long a rebind waits for the controller's finalizer before it repeats its checks of the target groups.
const GOES_STALE: Duration = Duration::from_secs(30);

/// What a rebind waits for while the pods are already registered in the new target group. Each message becomes part of
/// a `RebindDeferred` Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Awaited {
    #[error(
        "the rebind waits for the pods' first health checks, so that their readiness gates do not make them NotReady"
    )]
    HealthChecks,
    #[error(
        "the rebind waits briefly for the old group's deletion, so that the controller does not revoke the security group rule"
    )]
    OldGroup,
    #[error(
        "the rebind waits for other bindings' rebinds, so that the controller does not revoke a security group rule"
    )]
    Turn,
}

#[derive(Debug)]
pub enum Step {
    TakeOver,
    ReadBinding,
    ReadBoundGroup,
    ReadNewGroup,
    ReadTargets(Group),
    ReadCoverage(Group),
    Wait(Awaited),
    /// Pauses the rebind, because every ready pod is unhealthy in the new target group. The set holds AWS's reasons.
    Hold(BTreeSet<String>),
    DryRun,
    StoreRecord,
    TakeCreatePermit,
    RemoveFinalizer,
    Delete,
    AwaitFinalizer {
        is_overdue: bool,
    },
    AwaitService,
    StartAfresh,
    ReadHistory,
    ChooseGroup,
    Create,
    RestoreManagers,
    AwaitReconcile,
    Retry(RebindError),
    End(Outcome),
}

#[derive(Debug)]
pub enum Outcome {
    Rebound(GroupArn),
    /// Someone else created the new binding first, and no webhook filled in its ARN.
    RecreatedWithoutArn,
    /// The binding, its target groups or its record changed during the rebind. If a rebind is still due, the watcher's
    /// next poll starts a new rebind.
    Overtaken,
    /// The rebind failed, and the old binding was not deleted.
    GaveUp(RebindError),
    Unwanted(Unwanted),
}

/// Why a rebind does not create the binding again. Each message comes after "The rebind has ended" in an Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unwanted {
    #[error("because the binding's Service has been gone for a minute, as after an uninstall")]
    ServiceGone,
    #[error("because the namespace is gone or is being deleted")]
    NamespaceGone,
    #[error("because the new binding was created, and someone then deleted it")]
    DeletedAgain,
    #[error("because another binding now holds the new target group")]
    GroupTaken,
}

pub fn next_step(record: &Record, seen: &Observed) -> Step {
    if let Some(failure) = &seen.checks.failure {
        return stop(failure.clone(), seen);
    }
    if let Some(last) = seen.checks.lost_races.get(MAX_LOST_RACES - 1) {
        return stop(RebindError::KeepsConflicting(last.clone()), seen);
    }
    match seen.storage {
        Storage::Found => return Step::TakeOver,
        Storage::Removed | Storage::TakenOver => return Step::End(Outcome::Overtaken),
        Storage::NotYet | Storage::Stored => {}
    }
    // Any step can take a long time, so read the binding again unless the previous step has just seen it.
    let Some(binding) = seen
        .binding
        .as_ref()
        .filter(|_| seen.binding_at == seen.now)
    else {
        return Step::ReadBinding;
    };
    match binding {
        Live::Old(old) if is_as_recorded(old, seen) => towards_delete(record, seen, old),
        Live::Old(_) => Step::End(Outcome::Overtaken),
        // arnhook sent no delete, so someone else deleted the binding, and it must not be created again.
        _ if seen.since_delete.is_none() => Step::End(Outcome::Overtaken),
        Live::NamespaceGone => Step::End(Outcome::Unwanted(Unwanted::NamespaceGone)),
        Live::Absent if seen.was_recreated => Step::End(Outcome::Unwanted(Unwanted::DeletedAgain)),
        Live::Terminating if seen.checks_age > GOES_STALE => Step::StartAfresh,
        Live::Terminating => Step::AwaitFinalizer {
            is_overdue: seen.since_delete > Some(FINALIZER_PATIENCE),
        },
        Live::Absent => towards_create(record, seen),
        Live::Recreated(_) if !seen.has_restored_managers => Step::RestoreManagers,
        Live::Recreated(_) if seen.has_rule_permit => Step::AwaitReconcile,
        Live::Recreated(Some(arn)) => Step::End(Outcome::Rebound(arn.clone())),
        Live::Recreated(None) => Step::End(Outcome::RecreatedWithoutArn),
    }
}

/// Returns whether the live binding still matches the rebind's record, so that it is safe to delete.
fn is_as_recorded(old: &Old, seen: &Observed) -> bool {
    // A changed `resourceVersion` normally means that the stored record is out of date. Accept it if the old target
    // group is deleted or the finalizer was removed, because the controller's frequent writes and the removal (also by
    // an earlier process) change the version too.
    let is_skipping_finalizer = seen.checks.bound_group == Some(BoundGroup::Gone)
        || seen.finalizer_removals > 0
        || !old.has_finalizer;
    let may_be_newer = seen.storage == Storage::NotYet || is_skipping_finalizer;
    !(old.is_edited || old.has_other_request || old.is_ineligible)
        && (may_be_newer || !old.is_other_version)
}

fn towards_delete(record: &Record, seen: &Observed, old: &Old) -> Step {
    if let Some(step) = unless_installed(seen) {
        return step;
    }
    let checks = &seen.checks;
    // If a check fails before an automatic rebind has sent its delete, end without an Event, because the watcher's next
    // poll reports what changed. Report a failed `rebind-to` request here, because no poll checks it.
    let refuse = |why: RebindError| match (seen.since_delete, record.trigger) {
        (None, Trigger::Replacement | Trigger::Retarget) => Step::End(Outcome::Overtaken),
        _ => stop(why, seen),
    };
    let new_group = match &checks.new_group {
        None => return Step::ReadNewGroup,
        // A record from arnhook's first release does not name the new target group, so choose a target group now.
        Some(NewGroup::NoMatch) if record.new_arn().is_none() => return Step::ChooseGroup,
        Some(NewGroup::Matches(group)) if group.arn.as_str() != record.old_arn => group,
        Some(_) => return refuse(RebindError::NoMatch),
    };
    let Some(bound_group) = checks.bound_group else {
        return Step::ReadBoundGroup;
    };
    match bound_group {
        BoundGroup::InService if record.trigger.is_automatic() => {
            return refuse(RebindError::StillInService);
        }
        BoundGroup::InService if !new_group.is_in_service() => {
            return refuse(RebindError::NewNotInService);
        }
        _ => {}
    }
    if let Some(why) = contradiction(&record.binding().manifest_fields, new_group) {
        return refuse(RebindError::Contradicted(why));
    }
    if let Some(step) = unless_free(record, checks, new_group, refuse) {
        return step;
    }
    // Do the dry run before any wait, so that a rebind that cannot succeed is reported at once.
    if checks.at.dry_run == 0 {
        return Step::DryRun;
    }
    if let Some(step) = unless_in_a_hurry(record, seen, bound_group, new_group)
        .or_else(|| unless_up_to_date(record, checks, new_group))
    {
        return step;
    }
    // Skip the controller's finalizer if the old target group is deleted, because the finalizer would revoke the
    // security group rule and open every pod's readiness gate. If the target group still exists, the finalizer must run
    // to deregister the targets.
    let skips_finalizer = bound_group == BoundGroup::Gone
        && old.has_finalizer
        && seen.finalizer_removals < MAX_FINALIZER_REMOVALS;
    match seen.storage {
        Storage::NotYet => Step::StoreRecord,
        // When skipping the finalizer, get the permit to create first, so that the create comes right after the delete.
        _ if skips_finalizer && !seen.has_create_permit => Step::TakeCreatePermit,
        _ if skips_finalizer => Step::RemoveFinalizer,
        _ => Step::Delete,
    }
}

/// Returns the step that repeats an out-of-date check, or `None` if all checks are recent. Checks go out of date when
/// the rebind waits or queues for its dry run, because a listener can move back to the old target group meanwhile.
fn unless_up_to_date(record: &Record, checks: &Checks, new_group: &Group) -> Option<Step> {
    let at = &checks.at;
    let was_bound_group_read_before =
        |moment: u64| checks.bound_group != Some(BoundGroup::Gone) && at.bound_group < moment;
    Some(if at.new_group < at.wait {
        Step::ReadNewGroup
    } else if was_bound_group_read_before(at.wait) {
        Step::ReadBoundGroup
    } else if record.needs_free_group() && at.occupancy < at.wait {
        Step::ReadTargets(new_group.clone())
    } else if at.dry_run < at.wait {
        Step::DryRun
    } else if was_bound_group_read_before(at.dry_run) {
        Step::ReadBoundGroup
    } else if record.trigger != Trigger::Replacement && at.new_group < at.dry_run {
        Step::ReadNewGroup
    } else {
        return None;
    })
}

/// Returns the next step of the wait before the old binding is deleted. Returns `None` if there is nothing to wait for,
/// or if waiting would lose traffic.
fn unless_in_a_hurry(
    record: &Record,
    seen: &Observed,
    bound_group: BoundGroup,
    new_group: &Group,
) -> Option<Step> {
    let checks = &seen.checks;
    if seen.storage != Storage::NotYet
        || seen.longest_wait.is_zero()
        || record.trigger == Trigger::Request
        || !new_group.is_in_service()
        || checks.occupancy == Some(Occupancy::Empty)
    {
        return None;
    }
    if checks.at.coverage <= checks.at.wait {
        return Some(Step::ReadCoverage(new_group.clone()));
    }
    let may_wait = seen.waited < seen.longest_wait;
    let has_rule = record.has_rule();
    // `coverage` is the last target health that was read successfully. So a failed read can prolong a wait, but never
    // starts one.
    let awaited = match (checks.coverage.as_ref()?, bound_group) {
        (Coverage::Lacking, _) => return None,
        // Read the new target group again, because the listener may have moved to another target group during the wait.
        (Coverage::Unused | Coverage::Unhealthy(_), _) if checks.at.new_group < checks.at.wait => {
            return Some(Step::ReadNewGroup);
        }
        (Coverage::Unhealthy(reasons), _) => return Some(Step::Hold(reasons.clone())),
        _ if seen.have_pods_changed => return None,
        (Coverage::Unsettled | Coverage::Unused, _) if may_wait => Awaited::HealthChecks,
        (Coverage::Healthy, BoundGroup::NotInService)
            if has_rule && may_wait && seen.waited < OLD_GROUP_WAIT =>
        {
            Awaited::OldGroup
        }
        // Rebind bindings with security group rules one at a time. The controller recomputes all rules whenever it
        // reconciles any binding, and would drop the rule of a binding that is deleted at that moment.
        (_, BoundGroup::Gone) if has_rule && !seen.has_rule_permit => Awaited::Turn,
        _ => return None,
    };
    Some(Step::Wait(awaited))
}

fn towards_create(record: &Record, seen: &Observed) -> Step {
    if seen.history == History::Unread {
        return Step::ReadHistory;
    }
    if seen.is_group_taken {
        return Step::End(Outcome::Unwanted(Unwanted::GroupTaken));
    }
    if let Some(step) = unless_installed(seen) {
        return step;
    }
    match &seen.checks.new_group {
        None => Step::ReadNewGroup,
        Some(NewGroup::NoMatch) => Step::ChooseGroup,
        Some(NewGroup::Matches(group)) => {
            let create = if seen.has_create_permit {
                Step::Create
            } else {
                Step::TakeCreatePermit
            };
            unless_free(record, &seen.checks, group, Step::Retry).unwrap_or(create)
        }
    }
}

/// Returns a step that waits or ends the rebind if the binding's Service is gone, and otherwise `None`. Nothing is
/// deleted or created without the Service, because the application may be being uninstalled.
fn unless_installed(seen: &Observed) -> Option<Step> {
    Some(if seen.without_service? < SERVICE_PATIENCE {
        Step::AwaitService
    } else {
        Step::End(Outcome::Unwanted(Unwanted::ServiceGone))
    })
}

/// Returns `None` if the binding may take the target group without removing another cluster's targets. Otherwise
/// returns the step that reads the targets or refuses the rebind.
fn unless_free(
    record: &Record,
    checks: &Checks,
    group: &Group,
    refuse: impl Fn(RebindError) -> Step,
) -> Option<Step> {
    if !record.needs_free_group() {
        return None;
    }
    let Some(occupancy) = &checks.occupancy else {
        return Some(Step::ReadTargets(group.clone()));
    };
    let obstacle = occupancy.obstacle(record.binding().is_contested)?;
    Some(refuse(RebindError::NotFree(obstacle)))
}

/// Returns the step after a failure. The rebind gives up only if the old binding is sure to remain. Otherwise it
/// retries, because its record may be the only copy of the binding.
fn stop(why: RebindError, seen: &Observed) -> Step {
    let steps_since_read = seen.now - seen.binding_at;
    let was_just_there = matches!(seen.binding, Some(Live::Old(_)))
        && steps_since_read <= u64::from(seen.checks.failure.is_some());
    match seen.since_delete {
        None => Step::End(Outcome::GaveUp(why)),
        Some(since) if since >= DELETE_MAY_LAND && was_just_there => {
            Step::End(Outcome::GaveUp(why))
        }
        Some(_) => Step::Retry(why),
    }
}

#[cfg(test)]
mod tests;
