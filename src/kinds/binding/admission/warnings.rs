//! Adds admission warnings, which report problems with a binding without denying it.

use super::request::BindingRequest;
use crate::kinds::Origin;
use crate::kinds::binding::annotations::{self, REBIND};
use crate::kinds::binding::{ARN_FIELD, BindingApi, Eligibility, Ineligible};
use crate::kinds::unknown_annotations::warn_of_unknown;
use crate::resources::target_group::Group;
use crate::text::{Quoted, shorten};
use crate::verdict::{Concern, Outcome, Verdict};

const AUTO_MODE_TAG: &str = "eks:eks-cluster-name";

pub(super) fn add(request: &BindingRequest<'_>, mut verdict: Verdict) -> Verdict {
    let binding = &request.binding;
    warn_of_unknown(
        binding.metadata,
        &annotations::KNOWN,
        &annotations::OWN,
        &mut verdict,
    );
    if verdict.denial().is_some() {
        return verdict;
    }
    // Do not warn about an ARN from a backup that arnhook has just replaced.
    let given_arn = binding
        .arn
        .as_ref()
        .filter(|&given| verdict.group.as_ref().is_none_or(|group| group == given));
    let has_own_arn = request.origin != Origin::Stored
        && given_arn.is_some()
        && request.stored.is_none()
        && !binding.is_made_by_rebind();
    if let (Some(arn), Some(name)) = (given_arn, binding.name_field.map(str::trim))
        && request.expand(name) != arn.name()
        && (request.stored.is_none() || binding.user_sets(ARN_FIELD))
    {
        verdict.warn(Concern::NameOverruled, &format!(
            "spec.targetGroupName is {}, but spec.targetGroupARN is the ARN of {}; the ARN wins",
            Quoted(&shorten(name, 64)),
            Quoted(arn.name())
        ));
    }
    if let Some(warning) = about_rebind(request, has_own_arn) {
        verdict.warn(Concern::Rebind, &format!("{REBIND} {warning}"));
    }
    if let Some(label) = binding
        .stack_label()
        .filter(|_| request.stored.is_none() && binding.addresses_arnhook())
    {
        verdict.warn(Concern::StackLabel, &format!(
            "the label {label} marks a binding as the controller's own, and the controller may delete one that it \
             did not make; remove the label"
        ));
    }
    if binding.binding_api == BindingApi::AutoMode
        && request.stored.is_none()
        && !binding.is_controller_made()
    {
        verdict.warn(Concern::AutoModeDeletesGroup, "on EKS Auto Mode, deleting this binding (or the cluster) also deletes the target group in AWS");
    }
    verdict
}

fn about_rebind(request: &BindingRequest<'_>, has_own_arn: bool) -> Option<String> {
    let binding = &request.binding;
    match (binding.metadata.annotation(REBIND)?.trim(), Eligibility::of(binding).check(request.rebinding)) {
        ("false", _) => None,
        ("true", Err(Ineligible::AutoMode)) => {
            Some("has no effect on EKS Auto Mode, where deleting a binding deletes its target group".to_owned())
        }
        ("true", Err(why)) => Some(format!("has no effect: {why}")),
        ("true", Ok(())) if has_own_arn => Some(
            "is set beside a pasted ARN: after a rebind, your manifest's ARN will differ from the stored ARN, so your \
             next upgrade may be refused. Give the group's name instead"
                .to_owned(),
        ),
        ("true", Ok(())) => None,
        _ => Some("has no effect: its value must be \"true\" or \"false\"".to_owned()),
    }
}

pub(super) fn add_for_group(request: &BindingRequest<'_>, group: &Group, verdict: &mut Verdict) {
    if request.binding.binding_api != BindingApi::AutoMode || verdict.outcome != Outcome::Resolved {
        return;
    }
    let name = Quoted(group.name());
    match &group.tags {
        Some(tags) if tags.contains_key(AUTO_MODE_TAG) => {}
        Some(_) => verdict.warn(Concern::AutoModeTag, &format!(
            "target group {name} lacks the tag {AUTO_MODE_TAG}, which EKS Auto Mode needs to register targets; \
             add it, with the cluster's name as its value"
        )),
        None => verdict.warn(Concern::AutoModeTag, &format!(
            "could not read the tags of target group {name}, so check that it has {AUTO_MODE_TAG}, which EKS Auto Mode needs"
        )),
    }
}
