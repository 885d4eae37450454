//! One rebind as a pure function: from its record and what has been observed, to the next step. `steps` takes them.
//!
//! Wait while that costs nothing, dry run, store the record, delete, wait for the finalizer, create, restore the managers. If the bound group is gone,
//! the finalizer is taken off instead, which is a swap. What is not known yet is asked for with a step of its own,
//! so it does not matter where an earlier process stopped.

use std::time::Duration;

use super::error::RebindError;
use super::record::Record;
use crate::kinds::binding::coverage::Coverage;
use crate::kinds::binding::occupancy::Occupancy;
use crate::kinds::binding::rebind::{Mandate, contradiction};
use crate::kinds::binding::state::BoundGroup;
use crate::resources::target_group::{Group, GroupArn};

/// Longer than the API server works on a request, so no earlier delete can still go through after it.
const DELETE_MAY_LAND: Duration = Duration::from_mins(2);
const FINALIZER_PATIENCE: Duration = Duration::from_mins(2);
/// Terraform destroys the old group right after it has moved the listener, if it is going to.
const OLD_GROUP_WAIT: Duration = Duration::from_secs(30);
/// Upstream puts its finalizer back as soon as it sees it gone.
const SWAP_TRIES: u32 = 5;

#[derive(Debug, Default)]
pub struct Observed {
    pub storage: Storage,
    /// Since a delete of ours was last sent, or may have been by an earlier process.
    pub since_delete: Option<Duration>,
    pub history: History,
    pub was_recreated: bool,
    pub has_restored_managers: bool,
    /// Whether the old binding has upstream's, and how often we have tried to take it off.
    pub has_finalizer: bool,
    pub swap_tries: u32,
    /// `--rebind-wait`, and how much of it has passed.
    pub longest_wait: Duration,
    pub waited: Duration,
    /// No other binding with a rule swaps meanwhile.
    pub has_rule_turn: bool,
    /// `None` until it has been read since the last step.
    pub binding: Option<Live>,
    pub checks: Checks,
}

/// What holds for one attempt, and is found out anew after a failure.
#[derive(Debug, Default)]
pub struct Checks {
    pub failure: Option<RebindError>,
    pub passed_dry_run: bool,
    pub bound_group: Option<BoundGroup>,
    pub new_group: Option<NewGroup>,
    pub occupancy: Option<Occupancy>,
    pub coverage: Option<Coverage>,
    /// It has waited since the groups were read.
    pub are_stale: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    #[default]
    NotYet,
    Stored,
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
    AsRecorded,
    /// No delete of ours can succeed any more.
    Changed,
    Terminating,
    Absent,
    NamespaceGone,
    /// Ours, or one that a GitOps tool made first, which is as good.
    Recreated(Option<GroupArn>),
}

#[derive(Debug)]
pub enum NewGroup {
    Matches(Group),
    /// It is gone, or the selector does not match it.
    NoMatch,
}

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
    ReadBinding,
    ReadBoundGroup,
    ReadNewGroup,
    ReadTargets(Group),
    ReadCoverage(Group),
    Wait(Awaited),
    ForgetGroups,
    DryRun,
    StoreRecord,
    RemoveFinalizer,
    Delete,
    AwaitFinalizer { is_overdue: bool },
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
}

pub fn next_step(record: &Record, seen: &Observed) -> Step {
    if let Some(failure) = &seen.checks.failure {
        return stop(failure.clone(), seen);
    }
    let Some(binding) = &seen.binding else {
        return Step::ReadBinding;
    };
    match binding {
        _ if seen.storage == Storage::Removed => Step::End(Outcome::Overtaken),
        Live::AsRecorded => towards_delete(record, seen),
        Live::Changed | Live::NamespaceGone => Step::End(Outcome::Overtaken),
        // Someone else deleted it, or has deleted the new one, and it is not to come back.
        _ if seen.since_delete.is_none() => Step::End(Outcome::Overtaken),
        Live::Absent if seen.was_recreated => Step::End(Outcome::Overtaken),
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

fn towards_delete(record: &Record, seen: &Observed) -> Step {
    let checks = &seen.checks;
    // The watcher has just found otherwise, and its next look will say what has changed. It never judges a request.
    let refuse = |why: RebindError| match (seen.since_delete, record.mandate) {
        (None, Mandate::Replacement | Mandate::Retarget) => Step::End(Outcome::Overtaken),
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
        BoundGroup::InService if record.mandate.is_unasked() => {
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
    if let Some(step) = unless_in_a_hurry(record, seen, bound_group, new_group) {
        return step;
    }
    match seen.storage {
        _ if !checks.passed_dry_run => Step::DryRun,
        Storage::NotYet => Step::StoreRecord,
        // The finalizer would revoke the rule and open every gate. It must still empty a group that exists.
        _ if bound_group == BoundGroup::Gone
            && seen.has_finalizer
            && seen.swap_tries < SWAP_TRIES =>
        {
            Step::RemoveFinalizer
        }
        Storage::Stored | Storage::Removed => Step::Delete,
    }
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
        || record.mandate == Mandate::Request
        || !new_group.is_in_service()
        || checks.occupancy == Some(Occupancy::Empty)
    {
        return None;
    }
    let may_wait = seen.waited < seen.longest_wait;
    let has_rule = record.has_rule();
    let awaited = match (checks.coverage, bound_group) {
        (None, _) => return Some(Step::ReadCoverage(new_group.clone())),
        (Some(Coverage::Unchecked), _) if may_wait => Awaited::HealthChecks,
        (Some(Coverage::Checked), BoundGroup::NotInService)
            if has_rule && may_wait && seen.waited < OLD_GROUP_WAIT =>
        {
            Awaited::OldGroup
        }
        // Upstream computes all rules whenever it reconciles one binding, and would drop that of one that is absent.
        (Some(Coverage::Unchecked | Coverage::Checked), BoundGroup::Gone)
            if has_rule && !seen.has_rule_turn =>
        {
            Awaited::Turn
        }
        _ => return checks.are_stale.then_some(Step::ForgetGroups),
    };
    Some(Step::Wait(awaited))
}

fn towards_create(record: &Record, seen: &Observed) -> Step {
    if seen.history == History::Unread {
        return Step::ReadHistory;
    }
    match &seen.checks.new_group {
        None => Step::ReadNewGroup,
        Some(NewGroup::NoMatch) => Step::ChooseGroup,
        Some(NewGroup::Matches(group)) => {
            unless_free(record, &seen.checks, group, Step::Retry).unwrap_or(Step::Create)
        }
    }
}

/// `None` if the binding may take the group.
fn unless_free(
    record: &Record,
    checks: &Checks,
    group: &Group,
    refuse: impl Fn(RebindError) -> Step,
) -> Option<Step> {
    let binding = record.binding();
    if record.mandate == Mandate::Request || record.cleared || binding.is_shared {
        return None;
    }
    let Some(occupancy) = &checks.occupancy else {
        return Some(Step::ReadTargets(group.clone()));
    };
    let obstacle = occupancy.obstacle(binding.is_contested)?;
    Some(refuse(RebindError::NotFree(obstacle)))
}

/// It gives up only if the old binding is sure to stay. Otherwise the record may be all that is left of it.
fn stop(why: RebindError, seen: &Observed) -> Step {
    match seen.since_delete {
        None => Step::End(Outcome::GaveUp(why)),
        Some(since) if since >= DELETE_MAY_LAND && seen.binding == Some(Live::AsRecorded) => {
            Step::End(Outcome::GaveUp(why))
        }
        Some(_) => Step::Retry(why),
    }
}

#[cfg(test)]
mod tests;
