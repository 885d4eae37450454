//! Validates a binding as it will be stored: its security group rule must be filled in, and the policy must allow it.

use super::gather;
use super::request::BindingRequest;
use crate::kinds::binding::annotations::ALLOW_FROM;
use crate::kinds::binding::{SelectorError, networking};
use crate::kinds::reference::unfilled;
use crate::policy::{Judgement, Mode, Policy};
use crate::resources::target_group::Selector;
use crate::resources::{Facts, Pending, TagSelector};
use crate::text::{Quoted, shorten};
use crate::verdict::{Concern, Denial, PolicyVerdict, Stop, Verdict};

pub fn validate(request: &BindingRequest<'_>, facts: &mut Facts) -> Result<Verdict, Pending> {
    let binding = &request.binding;
    if let Some(denial) = lacks_its_rule(request) {
        return Ok(Verdict::deny(denial));
    }
    let Some(policy) = request.policy else {
        return Ok(Verdict::default());
    };
    if policy.exempts(request.user) {
        return Ok(allowed(request, PolicyVerdict::Exempt));
    }
    if request
        .stored
        .as_ref()
        .is_some_and(|was| (was.arn_text, was.role_arn) == (binding.arn_text, binding.role_arn))
    {
        return Ok(Verdict::default());
    }
    match ask_policy(request, policy, facts) {
        Ok(Judgement::Allowed) => Ok(allowed(request, PolicyVerdict::Allowed)),
        Ok(_) => Ok(refused(request, policy)),
        Err(Stop::Denied(denial)) => Ok(undecided(request, denial)),
        Err(Stop::Pending(pending)) => Err(pending),
    }
}

fn lacks_its_rule(request: &BindingRequest<'_>) -> Option<Denial> {
    let new = networking::side(&request.binding);
    let stored = request.stored.as_ref().map(networking::side);
    let harm = "no rule would let the load balancer reach the targets";
    unfilled::denial(request.origin, &new, stored.as_ref(), ALLOW_FROM, harm)
        .filter(|_| request.binding.stack_label().is_none())
}

fn ask_policy(
    request: &BindingRequest<'_>,
    policy: &Policy,
    facts: &mut Facts,
) -> Result<Judgement, Stop> {
    let Some(arn) = &request.binding.arn else {
        return Ok(Judgement::Refused);
    };
    let by_name = policy.judge(request.claimant(), arn.name(), None);
    if by_name != Judgement::NeedsTags {
        return Ok(by_name);
    }
    let role = request.binding.role().map_err(SelectorError::from)?;
    let tags = gather::tags_of_given_arn(arn, role.as_ref(), &group_in_words(request), facts)?;
    Ok(policy.judge(request.claimant(), arn.name(), Some(&tags)))
}

fn allowed(request: &BindingRequest<'_>, policy: PolicyVerdict) -> Verdict {
    let mut verdict = Verdict::default();
    verdict.policy = Some(policy);
    if let Some(group) = &request.binding.arn {
        verdict.name_group(group);
    }
    verdict
}

fn refused(request: &BindingRequest<'_>, policy: &Policy) -> Verdict {
    let group = group_in_words(request);
    if policy.mode == Mode::Enforce {
        return Verdict::deny(request.policy_denial(group));
    }
    let mut verdict = allowed(request, PolicyVerdict::Warned);
    let through = if request.binding.role_arn.is_some() {
        " through its role"
    } else {
        ""
    };
    verdict.warn(Concern::Policy, &format!(
        "policy does not let namespace {} bind {}{through}; this will be denied once the policy is enforced",
        Quoted(request.namespace),
        shorten(&group, 80)
    ));
    verdict
}

fn undecided(request: &BindingRequest<'_>, denial: Denial) -> Verdict {
    if request.enforced_policy().is_some() {
        return Verdict::deny(denial);
    }
    let mut verdict = Verdict::default();
    verdict.warn(
        Concern::PolicyUnchecked,
        &format!("policy was not checked: {}", denial.message()),
    );
    verdict
}

/// Describes the target group as the user selected it. A user who selected by tags must not learn its name here.
fn group_in_words(request: &BindingRequest<'_>) -> String {
    let binding = &request.binding;
    match (
        binding
            .tags_annotation
            .and_then(|text| TagSelector::parse_within(text, request.placeholders).ok()),
        &binding.arn,
    ) {
        (Some(tags), _) => Selector::Tags(tags).in_words(),
        (None, Some(arn)) => format!("target group {}", Quoted(arn.name())),
        (None, None) => "a target group without giving its ARN".to_owned(),
    }
}
