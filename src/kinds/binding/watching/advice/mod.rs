//! Decides what the owner of a stored binding should do. Events, `status` and `rebind` only render the result.
//!
//! The advice recommends a change only if the change is safe and would succeed.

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
    /// arnhook is about to move the binding to its new target group.
    AwaitRebind,
    /// A user has already asked arnhook to move the binding to the target group with this ARN.
    AwaitRequest(String),
    /// A rebind is waiting, and forcing it now would do harm. The text says why it waits.
    LeaveWaiting(String),
    /// The binding should not move until no load balancer forwards to its current target group.
    AwaitListener {
        moves_by_itself: bool,
    },
    /// The owner should run `arnhook rebind`. `why_by_hand` says why arnhook does not move the binding by itself.
    Rebind {
        to: String,
        why_by_hand: String,
    },
    /// The owner should delete the binding and apply it again, because arnhook cannot move it.
    Recreate {
        why_by_hand: Ineligible,
        contradiction: Option<String>,
    },
    /// The owner should leave the tags on only one target group, because a recreated binding would otherwise be denied.
    RemoveOtherMatches(Ineligible),
    FixManifest(String),
    FixFailure {
        failure: String,
        is_retried: bool,
    },
    /// Another binding in the cluster already uses the new target group.
    FreeTheGroup,
    /// The owner should find out who uses the new target group, because it may be another cluster's.
    CheckOwner,
    /// The owner should make the selector match only one target group. `free` has the ARNs that are safe to move to.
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
    /// No arnhook replica holds the leader Lease, so nothing would carry out a rebind.
    CheckArnhook,
    FinishRebind(Unfinished),
    SaveManifest,
    Investigate(BlindSpot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rebinding {
    Off,
    On,
    /// Rebinding is turned on, but no arnhook replica holds the leader Lease.
    Down,
}

/// What the watcher has reported about the binding's rebind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Deferred(String),
    Failed(String),
    Unfinished(Unfinished),
}

/// An unfinished rebind. It has saved the binding in a ConfigMap (its record), and may have deleted the old binding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unfinished {
    pub record_namespace: String,
    pub record_name: String,
    /// Whether the old binding still exists and is being deleted.
    pub is_terminating: bool,
    pub failure: Option<String>,
}

/// Everything that the advice to a binding's owner depends on.
#[derive(Clone)]
pub struct Situation<'a> {
    pub binding: &'a Stored,
    pub cause: Cause,
    pub rebinding: Rebinding,
    pub progress: Option<Progress>,
    /// The other target groups that the binding's selector matches, if their targets were read.
    pub candidates: &'a [Candidate],
    /// The code of the first warning about the binding, if there is a warning.
    pub concern: Option<Concern>,
    /// Whether a load balancer is known to use the binding's target group while that group has no healthy target.
    pub lacks_healthy_targets: bool,
    pub blind_spot: BlindSpot,
}

/// Why the arnhook server would refuse a request to move a binding to another target group.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the new group {0}")]
    Bound(Obstacle),
    #[error("{0}")]
    Contradicted(String),
    #[error(
        "the binding's current target group is in service and the new one is not. Have a load balancer use the new group first"
    )]
    LeavesService,
}

/// The harm that moving a binding could do. `arnhook rebind` asks the user to confirm before it takes the risk.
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
        "A rebind of this binding is waiting. If you force it now, the binding's pods may become NotReady or lose \
         their security group rule."
    )]
    EndsWait,
    #[error("Someone has asked for a rebind to {0}, and your request would replace theirs.")]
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
        // Moving a binding empties its current target group, so while that group takes traffic, advise a move only if
        // the user changed the selector and a load balancer uses the new group.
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
            // Advise `arnhook rebind`, because only the rate limit on rebinds delays the move, and that command is
            // exempt.
            (Ok(()), _, Some(Progress::Deferred(why))) => Action::Rebind {
                to: successor.arn.clone(),
                why_by_hand: why.clone(),
            },
            (Ok(()), ..) => Action::AwaitRebind,
            (Err(why), ..) => Action::Rebind {
                to: successor.arn.clone(),
                why_by_hand: format!("arnhook does not move the binding by itself, because {why}."),
            },
        }
    }

    /// Checks a user's request to move the binding to a target group. `Ok(None)` means that the move is safe.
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

    /// Returns the harm that a rebind request could do, whichever target group it asks for.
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

    /// Whether the watcher is delaying a rebind so that pods stay ready and keep their security group rule.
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
