//! The policy's verdict on the final object.

use super::{Denial, PolicyVerdict, Request, Verdict};
use crate::binding::SelectorError;
use crate::policy::{Judgement, Mode, Policy};
use crate::target_group::{Failure, GroupArn, Place, Role, Selector, TagSelector, Tags};
use crate::text::{Quoted, shorten};

pub enum Step {
    Done(Verdict),
    ReadTags(GroupArn, Option<Role>),
}

pub fn plan(request: &Request<'_>) -> Step {
    let binding = &request.binding;
    let Some(policy) = request.policy else { return Step::Done(Verdict::default()) };
    if policy.exempts(request.user) {
        return Step::Done(allowed(request, PolicyVerdict::Exempt));
    }
    if request.stored.as_ref().is_some_and(|was| (was.arn_text, was.role_arn) == (binding.arn_text, binding.role_arn)) {
        return Step::Done(Verdict::default());
    }
    let Some(arn) = &binding.arn else { return Step::Done(refused(request, policy)) };
    Step::Done(match policy.judge(request.claimant(), arn.name(), None) {
        Judgement::Allowed => allowed(request, PolicyVerdict::Allowed),
        Judgement::Refused => refused(request, policy),
        Judgement::NeedsTags => match binding.role() {
            Ok(role) => return Step::ReadTags(arn.clone(), role),
            Err(error) => undecided(request, SelectorError::from(error).into()),
        },
    })
}

pub fn conclude(request: &Request<'_>, arn: &GroupArn, tags: &Tags) -> Verdict {
    match request.policy {
        Some(policy) if policy.judge(request.claimant(), arn.name(), Some(tags)) != Judgement::Allowed => {
            refused(request, policy)
        }
        _ => allowed(request, PolicyVerdict::Allowed),
    }
}

/// The verdict when the tags that [`plan`] asked for could not be read.
pub fn without_tags(request: &Request<'_>, failure: Failure, place: Place) -> Verdict {
    undecided(
        request,
        Denial::Aws { asked: format!("the tags of {}", group_in_words(request)), place: Box::new(place), failure },
    )
}

fn allowed(request: &Request<'_>, policy: PolicyVerdict) -> Verdict {
    let mut verdict = Verdict::default();
    verdict.policy = Some(policy);
    verdict.arn.clone_from(&request.binding.arn);
    verdict
}

fn refused(request: &Request<'_>, policy: &Policy) -> Verdict {
    let group = group_in_words(request);
    if policy.mode == Mode::Enforce {
        return Verdict::deny(request.policy_denial(group));
    }
    let mut verdict = allowed(request, PolicyVerdict::Warned);
    let through = if request.binding.role_arn.is_some() { " through its role" } else { "" };
    verdict.warn(&format!(
        "policy does not let namespace {} bind {}{through}; this will be denied once the policy is enforced",
        Quoted(request.namespace),
        shorten(&group, 80)
    ));
    verdict
}

fn undecided(request: &Request<'_>, denial: Denial) -> Verdict {
    if request.enforced_policy().is_some() {
        return Verdict::deny(denial);
    }
    let mut verdict = Verdict::default();
    verdict.warn(&format!("policy was not checked: {}", denial.message()));
    verdict
}

/// The group as the user spoke of it. Who asked by tags has not seen its name, and must not learn it here.
fn group_in_words(request: &Request<'_>) -> String {
    let binding = &request.binding;
    match (binding.tags_annotation.and_then(|text| TagSelector::parse(text).ok()), &binding.arn) {
        (Some(tags), _) => Selector::Tags(tags).in_words(),
        (None, Some(arn)) => format!("target group {}", Quoted(arn.name())),
        (None, None) => "a target group without giving its ARN".to_owned(),
    }
}
