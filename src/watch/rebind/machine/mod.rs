//! Decides what a rebind does next. `next_step` is a pure function of the record and of what the steps have observed.
//!
//! A rebind dry-runs the new binding, waits while that costs nothing, stores its record and deletes the old binding.
//! It then waits for the controller's finalizer, creates the new binding and restores its field managers. If the bound
//! group is gone, it takes the finalizer off before the delete, which is called a swap.
//!
//! Whatever is unknown or out of date is read by a step of its own, so it does not matter where an earlier process stopped.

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

/// Longer than the API server works on a request, so no earlier delete can still go through after it.
const DELETE_MAY_LAND: Duration = Duration::from_mins(2);
const FINALIZER_PATIENCE: Duration = Duration::from_mins(2);
/// Terraform destroys the old group right after it has moved the listener, if it is going to.
const OLD_GROUP_WAIT: Duration = Duration::from_secs(30);
/// The controller puts its finalizer back as soon as it sees it gone.
const SWAP_TRIES: u32 = 5;
/// An upgrade that replaces the Service brings it back within this time.
const SERVICE_PATIENCE: Duration = Duration::from_mins(1);
/// A write that loses a race is tried again at once. After this many, something keeps refusing it.
const MAX_LOST_RACES: usize = 10;
/// If the finalizer holds for longer, the checks are made again.
const GOES_STALE: Duration = Duration::from_secs(30);

/// What a rebind waits for while the new group holds its pods. Each follows "Not rebound yet:" in an Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Awaited {
    #[error("it waits for their first health checks there, so that no readiness gate closes")]
    HealthChecks,
    #[error(
        "it waits a moment for the old group's deletion, so that the security group rule stays"
    )]
    OldGroup,
    #[error("it waits for other bindings' rebinds, so that the security group rules stay")]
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
    /// Every ready pod is unhealthy in the new group, for these reasons.
    Hold(BTreeSet<String>),
    DryRun,
    StoreRecord,
    TakeCreateTurn,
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
    /// Someone else made the new binding, and no webhook filled it in.
    RecreatedWithoutArn,
    /// What it began on has changed. If a rebind is still due, the next look starts one afresh.
    Overtaken,
    /// Nothing was deleted.
    GaveUp(RebindError),
    Unwanted(Unwanted),
}

/// Why a binding is not to be created again. Each follows "The rebind has ended" in an Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unwanted {
    #[error("because the binding's Service has been gone for a minute, as after an uninstall")]
    ServiceGone,
    #[error("because the namespace is gone or is being deleted")]
    NamespaceGone,
    #[error("because the new binding was created, and someone then deleted it")]
    DeletedAgain,
    #[error("because another binding now holds the new group")]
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
    // Any step can take long, so the binding is read again unless the last step saw it.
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
        // Someone else deleted it, so it is not to come back.
        _ if seen.since_delete.is_none() => Step::End(Outcome::Overtaken),
        Live::NamespaceGone => Step::End(Outcome::Unwanted(Unwanted::NamespaceGone)),
        Live::Absent if seen.was_recreated => Step::End(Outcome::Unwanted(Unwanted::DeletedAgain)),
        Live::Terminating if seen.checks_age > GOES_STALE => Step::StartAfresh,
        Live::Terminating => Step::AwaitFinalizer {
            is_overdue: seen.since_delete > Some(FINALIZER_PATIENCE),
        },
        Live::Absent => towards_create(record, seen),
        Live::Recreated(_) if !seen.has_restored_managers => Step::RestoreManagers,
        Live::Recreated(_) if seen.has_rule_turn => Step::AwaitReconcile,
        Live::Recreated(Some(arn)) => Step::End(Outcome::Rebound(arn.clone())),
        Live::Recreated(None) => Step::End(Outcome::RecreatedWithoutArn),
    }
}

/// Whether the record still stands for this binding, so that it may be deleted.
fn is_as_recorded(old: &Old, seen: &Observed) -> bool {
    // The controller writes often to a binding whose group is gone, and a swap makes versions of its own. An earlier
    // process may also have taken the finalizer off and sent a delete.
    let is_swapping = seen.checks.bound_group == Some(BoundGroup::Gone)
        || seen.swap_tries > 0
        || !old.has_finalizer;
    let may_be_newer = seen.storage == Storage::NotYet || is_swapping;
    !(old.is_edited || old.has_other_request || old.is_ineligible)
        && (may_be_newer || !old.is_other_version)
}

fn towards_delete(record: &Record, seen: &Observed, old: &Old) -> Step {
    if let Some(step) = unless_installed(seen) {
        return step;
    }
    let checks = &seen.checks;
    // The watcher has just found otherwise, and its next look will say what has changed. It never judges a request.
    let refuse = |why: RebindError| match (seen.since_delete, record.trigger) {
        (None, Trigger::Replacement | Trigger::Retarget) => Step::End(Outcome::Overtaken),
        _ => stop(why, seen),
    };
    let new_group = match &checks.new_group {
        None => return Step::ReadNewGroup,
        // The first release's records name no group.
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
    // A rebind that cannot succeed is reported at once, and not after a wait.
    if checks.at.dry_run == 0 {
        return Step::DryRun;
    }
    if let Some(step) = unless_in_a_hurry(record, seen, bound_group, new_group)
        .or_else(|| unless_up_to_date(record, checks, new_group))
    {
        return step;
    }
    // The finalizer would revoke the rule and open every gate. It must still empty a group that exists.
    let is_swap =
        bound_group == BoundGroup::Gone && old.has_finalizer && seen.swap_tries < SWAP_TRIES;
    match seen.storage {
        Storage::NotYet => Step::StoreRecord,
        // A swap queues beforehand, so that nothing stands between its delete and its create.
        _ if is_swap && !seen.has_create_turn => Step::TakeCreateTurn,
        _ if is_swap => Step::RemoveFinalizer,
        _ => Step::Delete,
    }
}

/// Repeats the checks that a wait has outdated. A dry run can queue for long too, and a listener can move back meanwhile.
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

/// `None` if there is nothing to wait for, or waiting would cost traffic.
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
    // A failed read prolongs a wait, because the last coverage stands. It never starts one.
    let awaited = match (checks.coverage.as_ref()?, bound_group) {
        (Coverage::Lacking, _) => return None,
        // The listener may have moved on, or back.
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
        // The controller computes all rules whenever it reconciles one binding, and would drop that of one that is absent.
        (_, BoundGroup::Gone) if has_rule && !seen.has_rule_turn => Awaited::Turn,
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
            let create = if seen.has_create_turn {
                Step::Create
            } else {
                Step::TakeCreateTurn
            };
            unless_free(record, &seen.checks, group, Step::Retry).unwrap_or(create)
        }
    }
}

/// Nothing is deleted or created while the Service is gone, because an uninstall may be under way.
fn unless_installed(seen: &Observed) -> Option<Step> {
    Some(if seen.without_service? < SERVICE_PATIENCE {
        Step::AwaitService
    } else {
        Step::End(Outcome::Unwanted(Unwanted::ServiceGone))
    })
}

/// `None` if the binding may take the group.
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

/// It gives up only if the old binding is sure to stay. Otherwise the record may be all that is left of it.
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
