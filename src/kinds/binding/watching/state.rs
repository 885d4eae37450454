//! Compares a stored binding with AWS, and decides its state. `docs/reference/watching.md` lists the same states.

use serde::{Deserialize, Serialize};

use crate::kinds::binding::Stored;
use crate::kinds::binding::occupancy::{Obstacle, Occupancy};
use crate::kinds::state::State;
use crate::resources::target_group::{Group, Observation, Selector};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BoundGroup {
    Gone,
    NotInService,
    InService,
}

impl BoundGroup {
    pub fn of(group: Option<&Group>) -> Self {
        match group {
            None => Self::Gone,
            Some(group) if group.is_in_service() => Self::InService,
            Some(_) => Self::NotInService,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Current,
    Replaced(Replacement),
    /// The selector now matches another target group, but that group may belong to another cluster.
    NotFree(Replacement, Obstacle),
    /// The selector matches both the binding's current target group and another group that a load balancer uses.
    Ambiguous(BoundGroup),
    /// The selector identifies no target group that the binding could use. The text says why.
    Missing(String),
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    /// The target group that the binding's selector matches now.
    pub successor: Group,
    pub bound: BoundGroup,
    /// Whether the selector matches other target groups too, so that an ordinary create of the binding would be denied.
    pub has_other_matches: bool,
    /// Whose targets the new target group holds, or `None` if its targets were not read.
    pub occupancy: Option<Occupancy>,
}

/// Which target groups' targets the watcher must read to finish checking a binding.
#[derive(Debug, PartialEq, Eq)]
pub enum Inspection<'a> {
    None,
    /// Read the new target group's targets, because the binding may move there only if no other cluster uses it.
    Successor,
    /// Read the new target group's targets only to advise the binding's owner. arnhook will not move the binding.
    SuccessorForAdvice,
    /// Read the targets of the other target groups that the selector matches, although none is a replacement yet. If a
    /// group holds only another owner's targets, the binding gets the `contested` annotation.
    OtherMatches(Vec<&'a Group>),
}

impl<'a> Inspection<'a> {
    /// Decides which target groups' targets to read for the binding. `rebinding` says whether `--rebind` is on.
    pub fn of(binding: &Stored, finding: &Finding, seen: &'a Observation, rebinding: bool) -> Self {
        let is_rebound = binding.eligibility.check(rebinding).is_ok();
        let is_other_match = |group: &&Group| binding.bound.as_ref() != Some(&group.arn);
        match finding {
            _ if binding.is_shared => Self::None,
            // The selector still matches the current target group too, so read the other group's targets to learn
            // whether that group really replaces the current one.
            Finding::Replaced(_) if matches_bound(seen) => Self::Successor,
            Finding::Replaced(new)
                if binding.retargeted_to.as_ref() == Some(&new.successor.arn) =>
            {
                Self::None
            }
            Finding::Replaced(_) if rebinding && binding.eligibility.has_opted_in => {
                Self::Successor
            }
            Finding::Replaced(_) if matches!(binding.selector, Some(Selector::Tags(_))) => {
                Self::SuccessorForAdvice
            }
            Finding::Current | Finding::Ambiguous(..) | Finding::Missing(_)
                if is_rebound
                    && !binding.is_contested
                    && seen.matches.iter().any(|group| is_other_match(&group)) =>
            {
                Self::OtherMatches(seen.matches.iter().filter(is_other_match).collect())
            }
            _ => Self::None,
        }
    }
}

impl Replacement {
    pub fn given(self, occupancy: Occupancy, is_contested: bool) -> Finding {
        let obstacle = occupancy.obstacle(is_contested);
        let replacement = Self {
            occupancy: Some(occupancy),
            ..self
        };
        match obstacle {
            Some(obstacle) => Finding::NotFree(replacement, obstacle),
            None => Finding::Replaced(replacement),
        }
    }
}

impl Finding {
    pub fn without_arn() -> Self {
        Self::Missing("the binding is stored with no ARN".to_owned())
    }

    /// Whether this result shows that a load balancer still forwards to the binding's current target group.
    pub fn is_in_service(&self) -> bool {
        match self {
            Self::Replaced(Replacement { bound, .. })
            | Self::NotFree(Replacement { bound, .. }, _)
            | Self::Ambiguous(bound) => *bound == BoundGroup::InService,
            Self::Current | Self::Missing(_) | Self::Unknown(_) => false,
        }
    }

    pub fn state(&self) -> State {
        match self {
            Self::Current => State::Current,
            Self::Replaced(_) => State::Replaced,
            Self::NotFree(..) | Self::Ambiguous(..) => State::Ambiguous,
            Self::Missing(_) => State::Missing,
            Self::Unknown(_) => State::Unknown,
        }
    }
}

fn matches_bound(seen: &Observation) -> bool {
    seen.bound
        .as_ref()
        .is_some_and(|bound| seen.matches.iter().any(|group| group.arn == bound.arn))
}

/// Whether the selector still matches the binding's target group, and matches no other group that is in service.
pub fn is_current(seen: &Observation) -> bool {
    let is_other_match = |group: &Group| {
        group.is_in_service()
            && seen
                .bound
                .as_ref()
                .is_some_and(|bound| bound.arn != group.arn)
    };
    matches_bound(seen) && !seen.matches.iter().any(is_other_match)
}

/// Whether the selector matches only the binding's current target group, and so matches no other cluster's group.
pub fn is_uncontested(seen: &Observation) -> bool {
    matches_bound(seen) && seen.match_count == 1
}

/// Decides a binding's state from the target groups that its selector matches. No targets are read, so an
/// [`Inspection`] may still show that the new target group is another cluster's.
pub fn finding(selector: &Selector, seen: &Observation) -> Finding {
    let bound = BoundGroup::of(seen.bound.as_ref());
    let count = seen.match_count;
    let replaced = |successor: &Group| {
        Finding::Replaced(Replacement {
            successor: successor.clone(),
            bound,
            has_other_matches: count > 1,
            occupancy: None,
        })
    };
    if is_current(seen) {
        return Finding::Current;
    }
    if matches_bound(seen) {
        return match Group::sole_in_service(&seen.matches) {
            Some(successor) => replaced(successor),
            None => Finding::Ambiguous(bound),
        };
    }
    if let Some(foreign) = seen.foreign.as_ref().filter(|_| count == 0) {
        return Finding::Missing(format!(
            "no target group of this cluster matches the binding's selector, and its current target group has {foreign}"
        ));
    }
    match (
        &seen.matches[..],
        Group::sole_in_service(&seen.matches),
        selector,
    ) {
        ([only], ..) => replaced(only),
        (_, Some(successor), _) if bound == BoundGroup::Gone => replaced(successor),
        ([], ..) if seen.names_foreign => {
            Finding::Missing("the target group of that name is another cluster's".to_owned())
        }
        ([], _, Selector::Name(_)) => Finding::Missing("no target group has that name".to_owned()),
        ([], _, Selector::Tags(_)) => {
            Finding::Missing("no target group carries those tags".to_owned())
        }
        _ => Finding::Missing(format!(
            "{count} target groups carry those tags, and the binding's current target group is not among them"
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::binding::BindingApi;
    use crate::kinds::binding::annotations::{CONTESTED, REBIND, RETARGET, TAGS};
    use crate::resources::target_group::GroupIndex;
    use crate::resources::{Scope, TagSelector};

    /// Each word is a group: `+` if it is in service, `-` if it lacks the tags. The binding holds `old`.
    fn observed(groups: &str) -> (Finding, Observation) {
        let group = |word: &str| {
            let tags = if word.contains('-') {
                vec![]
            } else {
                vec![("app", "web")]
            };
            Group::example(word.trim_end_matches(['+', '-']), &tags).in_service(word.contains('+'))
        };
        let groups: Vec<Group> = groups.split_whitespace().map(group).collect();
        let selector = Selector::Tags(TagSelector::parse("app=web").unwrap());
        let seen = GroupIndex::new(&groups).observe(
            &Group::example("old", &[]).arn,
            &selector,
            &Scope::default(),
        );
        (finding(&selector, &seen), seen)
    }

    fn judged(groups: &str) -> String {
        match observed(groups).0 {
            Finding::Replaced(Replacement {
                successor, bound, ..
            }) => format!("{} from {bound:?}", successor.name()),
            other => other.state().as_str().to_owned(),
        }
    }

    #[test]
    fn the_first_row_of_the_state_table_that_fits_decides() {
        let dozen = "a b c d e f g h i j k l";
        for (groups, expected) in [
            ("old", "Current"),
            ("old+ other+-", "Current"),
            ("new", "new from Gone"),
            ("new+ idle", "new from Gone"),
            (&format!("{dozen} new+"), "new from Gone"),
            ("old new+ idle", "new from NotInService"),
            ("old+ new+", "Ambiguous"),
            ("old new+ other+", "Ambiguous"),
            (&format!("{dozen} old+ new+"), "Ambiguous"),
            ("old+ new", "Current"),
            ("old new", "Current"),
            ("old- new", "new from NotInService"),
            ("old+- new", "new from InService"),
            ("", "Missing"),
            ("old+-", "Missing"),
            ("new other", "Missing"),
            ("new+ other+", "Missing"),
            ("old- new+ other", "Missing"),
        ] {
            assert_eq!(judged(groups), expected, "{groups}");
        }
    }

    #[test]
    fn targets_are_read_for_every_rebind_that_no_user_asked_for() {
        let opted_in = json!({TAGS: "app=web", REBIND: "true"});
        let retarget = |name| {
            json!({"to": "tags:app=web", "group": Group::example(name, &[]).arn.as_str()})
                .to_string()
        };
        let with = |key: &str, value: &str| json!({TAGS: "app=web", REBIND: "true", key: value});
        for (groups, annotations, is_shared, expected) in [
            ("old+", opted_in.clone(), false, "None"),
            ("new", opted_in.clone(), false, "Successor"),
            ("new+ idle", opted_in.clone(), false, "Successor"),
            ("old new+", opted_in.clone(), false, "Successor"),
            ("old- new", opted_in.clone(), false, "Successor"),
            ("old+- new", opted_in.clone(), false, "Successor"),
            ("new", with(CONTESTED, "true"), false, "Successor"),
            ("old+ new+", opted_in.clone(), false, "OtherMatches"),
            ("new+ other+", opted_in.clone(), false, "OtherMatches"),
            ("old+ new+", with(CONTESTED, "true"), false, "None"),
            ("new", with(RETARGET, &retarget("new")), false, "None"),
            (
                "new",
                with(RETARGET, &retarget("gone-since")),
                false,
                "Successor",
            ),
            (
                "new",
                with(RETARGET, r#"{"to":"tags:app=web"}"#),
                false,
                "Successor",
            ),
            ("new", opted_in.clone(), true, "None"),
            ("new", json!({TAGS: "app=web"}), false, "SuccessorForAdvice"),
            ("old new+", json!({TAGS: "app=web"}), false, "Successor"),
        ] {
            let spec = json!({"targetGroupARN": Group::example("old", &[]).arn.as_str(), "multiClusterTargetGroup": is_shared});
            let object = json!({"metadata": {"annotations": annotations}, "spec": spec});
            let (finding, seen) = observed(groups);
            let inspection = Inspection::of(
                &Stored::read(BindingApi::Controller, &object, &Scope::default()),
                &finding,
                &seen,
                true,
            );
            assert!(
                format!("{inspection:?}").starts_with(expected),
                "{groups}, {object}: {inspection:?}"
            );
        }
    }
}
