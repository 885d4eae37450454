//! Decides what the owner of a stored binding should do. Events, `status` and `rebind` only render the result.
//!
//! An action changes something only if the change is safe and would succeed.

mod cause;
#[cfg(test)]
mod tests;
mod words;

pub use cause::{Candidate, Cause, OtherBindings, describe};

use super::state::BoundGroup;
use crate::kinds::binding::occupancy::Obstacle;
use crate::kinds::binding::{Ineligible, Stored};
use crate::kinds::next_step::BlindSpot;
use crate::verdict::Concern;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    pub cause: Cause,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Nothing,
    /// arnhook is about to move the binding.
    AwaitRebind,
    /// A user has asked for a move to this ARN.
    AwaitRequest(String),
    /// A rebind waits for this reason, and ending the wait would do harm.
    LeaveWaiting(String),
    /// The binding stays until no load balancer forwards to the bound group.
    AwaitListener {
        moves_by_itself: bool,
    },
    /// `why_by_hand` says why arnhook does not move the binding by itself.
    Rebind {
        to: String,
        why_by_hand: String,
    },
    /// Delete the binding and apply it again, because arnhook cannot move it.
    Recreate {
        why_by_hand: Ineligible,
        contradiction: Option<String>,
    },
    /// Leave only one group with the tags, because a new binding would be denied.
    RemoveOtherMatches(Ineligible),
    FixManifest(String),
    FixFailure {
        failure: String,
        is_retried: bool,
    },
    /// Another binding in the cluster holds the new group.
    FreeTheGroup,
    /// Find out whose the new group is.
    CheckOwner,
    /// Make the selector match one group. `free` has the ARNs that the binding could safely move to.
    TellGroupsApart {
        is_up: bool,
        free: Vec<String>,
    },
    RestoreGroup,
    AddAutoModeBinding,
    SeeControllersObject,
    AskForPolicyRule,
    FixService(Concern),
    CheckPods,
    /// No replica holds the Lease, so nothing would carry out a rebind.
    CheckArnhook,
    FinishRebind(Unfinished),
    SaveManifest,
    Investigate(BlindSpot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rebinding {
    Off,
    On,
    /// Rebinding is turned on, but no replica holds the Lease.
    Down,
}

/// What the watcher has reported about the binding's rebind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Deferred(String),
    Failed(String),
    Unfinished(Unfinished),
}

/// A rebind that has stored its record, and so may have deleted the old binding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unfinished {
    pub record_namespace: String,
    pub record_name: String,
    /// Whether the old binding still exists and is being deleted.
    pub is_terminating: bool,
    pub failure: Option<String>,
}

/// Everything that the advice depends on.
#[derive(Clone)]
pub struct Situation<'a> {
    pub binding: &'a Stored,
    pub cause: Cause,
    pub rebinding: Rebinding,
    pub progress: Option<Progress>,
    /// The other groups that the selector matches, if their targets were read.
    pub candidates: &'a [Candidate],
    /// The first warning about the binding.
    pub concern: Option<Concern>,
    /// Whether the bound group is known to be in service with no healthy target.
    pub lacks_healthy_targets: bool,
    pub blind_spot: BlindSpot,
}

/// Why the server would refuse a request to move a binding.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the new group {0}")]
    Bound(Obstacle),
    #[error("{0}")]
    Contradicted(String),
    #[error(
        "the bound group is in service and the new one is not. Have a load balancer use the new group first"
    )]
    LeavesService,
}

/// The harm that a requested move could do. `arnhook rebind` asks first.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Risk {
    #[error(
        "The new {0} {1}. The controller deregisters every target there that is not this binding's."
    )]
    NotFree(String, Obstacle),
    #[error(
        "arnhook cannot tell whose targets the new group holds now. The controller deregisters every target there that \
         is not this binding's."
    )]
    Unchecked,
    #[error(
        "A rebind of it is waiting. If you end that wait, its pods may become NotReady or lose their security group rule."
    )]
    EndsWait,
    #[error("Someone has asked for a rebind to {0}, and your request would replace that one.")]
    ReplacesRequest(String),
}

impl Action {
    pub fn changes_binding(&self) -> bool {
        matches!(self, Self::Rebind { .. } | Self::Recreate { .. })
    }
}

impl<'a> Situation<'a> {
    pub fn new(binding: &'a Stored, cause: Cause, rebinding: Rebinding) -> Self {
        Self {
            binding,
            cause,
            rebinding,
            progress: None,
            candidates: &[],
            concern: None,
            lacks_healthy_targets: false,
            blind_spot: BlindSpot::default(),
        }
    }

    pub fn advice(&self) -> Advice {
        Advice {
            cause: self.cause.clone(),
            action: self.action(),
        }
    }

    fn action(&self) -> Action {
        let binding = self.binding;
        if let Some(Progress::Unfinished(rebind)) = &self.progress {
            return Action::FinishRebind(rebind.clone());
        }
        let free = || {
            let safe = self
                .candidates
                .iter()
                .filter(|to| self.check_move(to) == Ok(None));
            safe.map(|to| to.arn.clone()).collect()
        };
        match (&self.cause, &binding.rebind_request) {
            _ if binding.is_being_deleted => Action::SaveManifest,
            (_, Some(_)) if self.rebinding == Rebinding::Down => Action::CheckArnhook,
            (_, Some(asked)) if self.rebinding == Rebinding::On => {
                Action::AwaitRequest(asked.clone())
            }
            (Cause::Current, _) => self.action_if_current(),
            (
                Cause::Replaced {
                    successor,
                    has_other_matches,
                    ..
                },
                _,
            ) => self.action_if_replaced(successor, *has_other_matches),
            (Cause::ReplacedByHiddenGroup, _) => Action::AskForPolicyRule,
            (Cause::Missing(_), _) if self.candidates.is_empty() => Action::RestoreGroup,
            (Cause::SeveralInService(_) | Cause::Missing(_), _) => Action::TellGroupsApart {
                is_up: self.is_bound_in_service(),
                free: if self.can_request().is_ok() {
                    free()
                } else {
                    Vec::new()
                },
            },
            (Cause::Unknown(_), _) => Action::Investigate(self.blind_spot.clone()),
        }
    }

    fn action_if_current(&self) -> Action {
        match self.concern {
            Some(Concern::Policy) => Action::AskForPolicyRule,
            Some(Concern::PolicyUnchecked) | None if self.lacks_healthy_targets => {
                Action::CheckPods
            }
            Some(Concern::PolicyUnchecked) | None => Action::Nothing,
            Some(concern) => Action::FixService(concern),
        }
    }

    fn action_if_replaced(&self, successor: &Candidate, has_other_matches: bool) -> Action {
        let automatic = self
            .binding
            .eligibility
            .check(self.rebinding != Rebinding::Off);
        match (&automatic, &successor.obstacle) {
            (Err(Ineligible::ControllerMade), _) => return Action::SeeControllersObject,
            (_, Some(Obstacle::Bound(_))) => return Action::FreeTheGroup,
            (_, Some(_)) => return Action::CheckOwner,
            (Err(Ineligible::AutoMode), None) => return Action::AddAutoModeBinding,
            _ => {}
        }
        // A move empties the bound group, so only a user's retarget may take the binding off a group that serves.
        if self.is_bound_in_service() && !(self.binding.is_retargeted && successor.is_in_service) {
            return Action::AwaitListener {
                moves_by_itself: automatic.is_ok(),
            };
        }
        let contradiction = successor.contradiction.clone();
        match (automatic, contradiction, &self.progress) {
            (Ok(()), Some(contradiction), _) => Action::FixManifest(contradiction),
            (Err(why), contradiction, _)
                if contradiction.is_some() || self.can_request().is_err() =>
            {
                if has_other_matches {
                    Action::RemoveOtherMatches(why)
                } else {
                    Action::Recreate {
                        why_by_hand: why,
                        contradiction,
                    }
                }
            }
            _ if self.rebinding == Rebinding::Down => Action::CheckArnhook,
            (automatic, _, Some(Progress::Failed(failure))) => Action::FixFailure {
                failure: failure.clone(),
                is_retried: automatic.is_ok(),
            },
            (Ok(()), _, Some(Progress::Deferred(why))) if self.is_waiting() => {
                Action::LeaveWaiting(why.clone())
            }
            // Only the limit on retargets holds it back, and a user's request is exempt from that.
            (Ok(()), _, Some(Progress::Deferred(why))) => Action::Rebind {
                to: successor.arn.clone(),
                why_by_hand: why.clone(),
            },
            (Ok(()), ..) => Action::AwaitRebind,
            (Err(why), ..) => Action::Rebind {
                to: successor.arn.clone(),
                why_by_hand: format!("arnhook does not move it by itself, because {why}."),
            },
        }
    }

    /// Judges a user's request to move the binding to a group. `Ok(None)` means that the move is safe.
    pub fn check_move(&self, to: &Candidate) -> Result<Option<Risk>, Refusal> {
        match (&to.obstacle, &to.contradiction) {
            (Some(bound @ Obstacle::Bound(_)), _) => Err(Refusal::Bound(bound.clone())),
            (_, Some(why)) => Err(Refusal::Contradicted(why.clone())),
            _ if self.is_bound_in_service() && !to.is_in_service => Err(Refusal::LeavesService),
            (Some(obstacle), None) => Ok(Some(Risk::NotFree(
                to.description.clone(),
                obstacle.clone(),
            ))),
            (None, None) => Ok(self.risk_of_any_move()),
        }
    }

    /// Returns the harm that a request could do whichever group it asks for.
    pub fn risk_of_any_move(&self) -> Option<Risk> {
        let replaces = self
            .binding
            .rebind_request
            .clone()
            .map(Risk::ReplacesRequest);
        replaces.or(self.is_waiting().then_some(Risk::EndsWait))
    }

    fn can_request(&self) -> Result<(), Ineligible> {
        self.binding
            .eligibility
            .check_request(self.rebinding != Rebinding::Off)
    }

    /// Whether the watcher has begun a rebind and waits, so that no readiness gate closes and no rule is lost.
    fn is_waiting(&self) -> bool {
        matches!(self.progress, Some(Progress::Deferred(_)))
            && self.cause.successor().is_some()
            && !self.is_bound_in_service()
    }

    fn is_bound_in_service(&self) -> bool {
        matches!(
            self.cause,
            Cause::Replaced {
                bound: BoundGroup::InService,
                ..
            } | Cause::SeveralInService(BoundGroup::InService)
        )
    }
}
