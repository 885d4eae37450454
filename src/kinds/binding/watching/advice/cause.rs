//! What is wrong with a stored binding, in a form that an Event can carry.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::kinds::binding::Stored;
use crate::kinds::binding::occupancy::Obstacle;
use crate::kinds::binding::watching::rebind::contradiction;
use crate::kinds::binding::watching::state::{BoundGroup, Finding, Replacement};
use crate::resources::load_balancer::name_in_arn;
use crate::resources::target_group::Group;
use crate::text::{Quoted, quoted_list};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Cause {
    /// The selector still matches the binding's current target group.
    Current,
    Replaced {
        bound: BoundGroup,
        successor: Candidate,
        /// Whether the selector matches other target groups too, so that a new binding would be denied.
        has_other_matches: bool,
    },
    /// The selector now matches a target group that the policy does not let the binding's namespace know about.
    ReplacedByHiddenGroup,
    SeveralInService(BoundGroup),
    Missing(String),
    Unknown(String),
}

/// A target group that the binding could move to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub arn: String,
    /// The target group's name, load balancers and VPC, as text for a message.
    pub description: String,
    pub is_in_service: bool,
    /// A description of the manifest's field that contradicts this target group, if there is such a field.
    pub contradiction: Option<String>,
    /// Why the binding must not move to this target group, or `None` if nothing else is known to use the group.
    pub obstacle: Option<Obstacle>,
}

/// All of the cluster's bindings. They matter because the controller allows only one binding for each target group.
#[derive(Clone, Copy)]
pub struct OtherBindings<'a> {
    pub all: &'a [Arc<Stored>],
    /// Whether a message may reveal the name of a binding in another namespace.
    pub may_name_all: bool,
}

impl OtherBindings<'_> {
    fn obstacle(self, binding: &Stored, group: &Group) -> Option<Obstacle> {
        let other = self
            .all
            .iter()
            .find(|other| other.keeps_from(binding, &group.arn))?;
        Some(Obstacle::Bound(
            if self.may_name_all || other.namespace == binding.namespace {
                format!("binding {}/{}", other.namespace, other.name)
            } else {
                "a binding in another namespace".to_owned()
            },
        ))
    }
}

impl Candidate {
    /// Describes `group` as a destination for `binding`. `by_targets` is any obstacle found by reading its targets.
    pub fn new(
        binding: &Stored,
        group: &Group,
        by_targets: Option<Obstacle>,
        others: OtherBindings<'_>,
    ) -> Self {
        Self {
            arn: group.arn.to_string(),
            description: describe(group),
            is_in_service: group.is_in_service(),
            contradiction: contradiction(&binding.manifest_fields, group),
            obstacle: others.obstacle(binding, group).or(by_targets),
        }
    }
}

impl Cause {
    pub fn of(binding: &Stored, finding: &Finding, others: OtherBindings<'_>) -> Self {
        let replaced = |replacement: &Replacement, obstacle: Option<Obstacle>| Self::Replaced {
            bound: replacement.bound,
            successor: Candidate::new(binding, &replacement.successor, obstacle, others),
            has_other_matches: replacement.has_other_matches,
        };
        match finding {
            Finding::Current => Self::Current,
            Finding::Replaced(replacement) => {
                let occupancy = replacement.occupancy.as_ref();
                replaced(
                    replacement,
                    occupancy.and_then(|read| read.obstacle(binding.is_contested)),
                )
            }
            Finding::NotFree(replacement, obstacle) => {
                replaced(replacement, Some(obstacle.clone()))
            }
            Finding::Ambiguous(bound) => Self::SeveralInService(*bound),
            Finding::Missing(why) => Self::Missing(why.clone()),
            Finding::Unknown(why) => Self::Unknown(why.clone()),
        }
    }

    pub fn successor(&self) -> Option<&Candidate> {
        match self {
            Self::Replaced { successor, .. } => Some(successor),
            _ => None,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let standing = |bound: &BoundGroup| match bound {
            BoundGroup::Gone => "the binding's current target group was deleted",
            BoundGroup::NotInService => {
                "no load balancer forwards to the binding's current target group"
            }
            BoundGroup::InService => "the binding's current target group still takes traffic",
        };
        match self {
            Self::Current => f.write_str("the binding's selector matches its current target group."),
            Self::Replaced { bound, successor, .. } => {
                write!(f, "its selector now matches {}, and {}.", successor.description, standing(bound))?;
                (successor.obstacle.iter()).try_for_each(|obstacle| write!(f, " The new group {obstacle}."))
            }
            Self::ReplacedByHiddenGroup => {
                f.write_str("its selector now matches another group, which policy does not let this namespace bind.")
            }
            Self::SeveralInService(bound) => {
                write!(f, "several target groups with those tags are in service, and {}.", standing(bound))
            }
            Self::Missing(why) | Self::Unknown(why) => write!(f, "{}.", why.trim_end_matches('.')),
        }
    }
}

/// Describes a target group by its name, load balancers and VPC, which help a reader to tell who owns it.
pub fn describe(group: &Group) -> String {
    let names = Vec::from_iter(
        group
            .load_balancers
            .iter()
            .filter_map(|arn| name_in_arn(arn)),
    );
    let on =
        (!names.is_empty()).then(|| format!(" on load balancer {}", quoted_list(&names, "and")));
    let vpc = group.vpc_id.as_ref().map(|vpc| format!(" in {vpc}"));
    format!(
        "target group {}{}{}",
        Quoted(group.name()),
        on.unwrap_or_default(),
        vpc.unwrap_or_default()
    )
}
