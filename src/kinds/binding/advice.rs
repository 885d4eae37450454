//! What to tell the owner of a binding that is not `Current`, in Events and in `status`.

use super::occupancy::Obstacle;
use super::rebind::{Action, Hold, action, contradiction};
use super::state::Replacement;
use super::{Ineligible, Stored, annotations};
use crate::resources::load_balancer::name_in_arn;
use crate::resources::target_group::{Group, Selector};
use crate::text::{Quoted, quoted_list};

pub const SEVERAL_IN_SERVICE: &str = "several target groups with those tags are in service";
/// It goes before any advice that would move a binding by tags without the check that the group is free.
pub const SEE_WHOSE_TARGETS: &str =
    "first see whose targets the new group holds, as a binding removes another cluster's";

/// What will happen to a `Replaced` binding, or what its owner can do. `rebinding` says whether `--rebind` is on.
pub fn replaced(binding: &Stored, replacement: &Replacement, rebinding: bool) -> String {
    let by_hand = by_hand(binding, replacement);
    match (binding.eligibility.check(rebinding), action(binding, replacement, rebinding)) {
        (Err(Ineligible::AutoMode), _) => "Add a binding for the new group. On EKS Auto Mode, deleting this binding \
             also deletes its target group, if that still exists."
            .to_owned(),
        (Err(Ineligible::ControllerMade), _) => {
            "The controller made this binding; look at the Ingress, Service or Gateway that it is for.".to_owned()
        }
        (_, Action::RebindAtOnce) => "arnhook is recreating it.".to_owned(),
        (_, Action::Wait(_) | Action::RebindWithinLimit) => {
            "arnhook will recreate it; if that must wait, a RebindDeferred Event says until when.".to_owned()
        }
        (_, Action::Refuse(why)) => format!("arnhook cannot rebind it: {why}. To move it by hand, {by_hand}"),
        (Err(Ineligible::NotOptedIn), _) if contradiction(&binding.manifest_fields, &replacement.successor).is_none() => {
            format!("To move it, {by_hand}. Or annotate it {}: \"true\", and it follows from now on.", annotations::REBIND)
        }
        (Err(why), _) if binding.eligibility.has_opted_in => {
            format!("It is not rebound, because {why}. To move it, {by_hand}")
        }
        _ => format!("To move it, {by_hand}"),
    }
}

/// Why a binding waits, until when, and how to go on by hand.
pub fn deferral(binding: &Stored, replacement: &Replacement, hold: &Hold) -> String {
    format!(
        "Not rebound yet: {hold}. To move it now, {}",
        by_hand(binding, replacement)
    )
}

/// Whose targets are in the way. It never advises a delete, after which the binding would take the group unchecked.
pub fn not_free(replacement: &Replacement, obstacle: &Obstacle) -> String {
    format!(
        "its selector now means {}, which {obstacle}. If that group is not for this binding, put the binding's own group \
         in service, and add a tag that tells the two apart.",
        whereabouts(&replacement.successor)
    )
}

/// What shows a reader whose group it is.
pub fn whereabouts(group: &Group) -> String {
    let names: Vec<&str> = group
        .load_balancers
        .iter()
        .filter_map(|arn| name_in_arn(arn))
        .collect();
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

/// The steps that put the binding on the new group. They end with a command.
fn by_hand(binding: &Stored, replacement: &Replacement) -> String {
    let contradicts = contradiction(&binding.manifest_fields, &replacement.successor).is_some();
    let first = [
        (
            matches!(binding.selector, Some(Selector::Tags(_))),
            SEE_WHOSE_TARGETS,
        ),
        (
            replacement.has_other_matches,
            "delete or retag the other groups that carry the tags",
        ),
        (
            binding.manifest_sets_arn,
            "see that the manifest no longer holds the old ARN",
        ),
        (
            contradicts,
            "remove from the manifest what the new group contradicts",
        ),
    ];
    let first: String = first
        .into_iter()
        .filter(|(applies, _)| *applies)
        .flat_map(|(_, step)| [step, "; "])
        .collect();
    let then = if first.is_empty() { "" } else { "then " };
    format!(
        "{first}{then}delete the binding and apply it again. To delete it: {}",
        binding.kubectl("delete")
    )
}
