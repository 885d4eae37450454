//! What to tell the owner of a binding that is not `Current`, in Events and in `status`.

use super::occupancy::Obstacle;
use super::rebind::{Action, Hold, action, contradiction};
use super::state::{BoundGroup, Replacement};
use super::{Ineligible, Stored, annotations};
use crate::resources::load_balancer::name_in_arn;
use crate::resources::target_group::{Group, Selector};
use crate::text::{Quoted, quoted_list};

/// It goes before any advice that would move a binding by tags without the check that the group is free.
pub const SEE_WHOSE_TARGETS: &str =
    "first see whose targets the new group holds, as a binding removes another cluster's";

/// What will happen to a `Replaced` binding, or what its owner can do. `rebinding` says whether `--rebind` is on.
pub fn replaced(binding: &Stored, replacement: &Replacement, rebinding: bool) -> String {
    let by_hand = by_hand(binding, replacement, rebinding);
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
        by_hand(binding, replacement, true)
    )
}

/// Whose targets are in the way. It never advises a delete, after which the binding would take the group unchecked.
pub fn not_free(
    binding: &Stored,
    replacement: &Replacement,
    obstacle: &Obstacle,
    rebinding: bool,
) -> String {
    let next = match binding.eligibility.check_request(true) {
        Err(why) => format!("arnhook cannot move it there on request: {why}."),
        Ok(()) => {
            let first = in_order(&[
                (!rebinding, "turn on the chart's rebind.enabled"),
                (leaves_service(replacement), "put it in service"),
            ]);
            format!(
                "If it is, {first}run: {}",
                request(binding, &replacement.successor)
            )
        }
    };
    format!(
        "its selector now means {}, which {obstacle}. If that group is not for this binding, put the binding's own \
         group in service, and add a tag that tells the two apart. {next}",
        whereabouts(&replacement.successor)
    )
}

/// `rival` is another match in service, if one may be named.
pub fn several_in_service(binding: &Stored, rival: Option<&Group>, rebinding: bool) -> String {
    let rival = rival.filter(|_| binding.eligibility.check_request(rebinding).is_ok());
    let by_hand = rival.map(|rival| {
        format!(
            " To move it to {}, {SEE_WHOSE_TARGETS}; then run: {}",
            whereabouts(rival),
            request(binding, rival)
        )
    });
    format!(
        "several target groups with those tags are in service. Take those that it should not use out of service, or \
         add a tag to the selector that tells them apart.{}",
        by_hand.unwrap_or_default()
    )
}

fn request(binding: &Stored, group: &Group) -> String {
    format!(
        "{} {}={}",
        binding.kubectl("annotate --overwrite"),
        annotations::REBIND_TO,
        group.arn
    )
}

/// Not even a request does this.
pub fn leaves_service(replacement: &Replacement) -> bool {
    replacement.bound == BoundGroup::InService && !replacement.successor.is_in_service()
}

/// The steps that apply, to go before a last one.
fn in_order(steps: &[(bool, &str)]) -> String {
    let steps: String = steps
        .iter()
        .filter(|(applies, _)| *applies)
        .flat_map(|(_, step)| [step, "; "])
        .collect();
    if steps.is_empty() {
        steps
    } else {
        steps + "then "
    }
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

/// Whether `rebind-to` would move it.
pub fn takes_request(binding: &Stored, replacement: &Replacement, rebinding: bool) -> bool {
    binding.eligibility.check_request(rebinding).is_ok()
        && contradiction(&binding.manifest_fields, &replacement.successor).is_none()
        && !leaves_service(replacement)
}

/// The steps that put the binding on the new group. They end with a command.
fn by_hand(binding: &Stored, replacement: &Replacement, rebinding: bool) -> String {
    let contradicts = contradiction(&binding.manifest_fields, &replacement.successor).is_some();
    let takes_request = takes_request(binding, replacement, rebinding);
    let first = in_order(&[
        (
            matches!(binding.selector, Some(Selector::Tags(_))),
            SEE_WHOSE_TARGETS,
        ),
        (
            replacement.has_other_matches && !takes_request,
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
    ]);
    if takes_request {
        return format!("{first}run: {}", request(binding, &replacement.successor));
    }
    format!(
        "{first}delete the binding and apply it again. To delete it: {}",
        binding.kubectl("delete")
    )
}
