//! Keeps a binding that is restored in another cluster from taking the original cluster's target group. A backup of a
//! binding that used `spec.targetGroupName` has both the name and the ARN, and the ARN takes precedence.

use super::denial::BindingDenial;
use super::gather;
use super::request::BindingRequest;
use crate::kinds::binding::SelectorError;
use crate::resources::Facts;
use crate::text::Quoted;
use crate::verdict::{Cause, Stop, Verdict};

/// Denies a create that has both an ARN and `spec.targetGroupName`, if the ARN is another cluster's target group.
pub fn check(
    request: &BindingRequest<'_>,
    verdict: &Verdict,
    facts: &mut Facts,
) -> Result<(), Stop> {
    let binding = &request.binding;
    let scope = request.placeholders.scope;
    // Skip a target group that a selector found or a rebind chose, because arnhook has already checked that it is not
    // another cluster's.
    let applies = request.stored.is_none()
        && binding.name_field.is_some()
        && verdict.selector.is_none()
        && !scope.is_empty()
        && !binding.is_made_by_rebind();
    let Some(arn) = verdict.group.as_ref().filter(|_| applies) else {
        return Ok(());
    };
    let role = binding.role().map_err(SelectorError::from)?;
    let group = format!("target group {}", Quoted(arn.name()));
    let tags = gather::check_policy(request, role.as_ref(), arn, facts)
        .and_then(|()| gather::tags_of_given_arn(arn, role.as_ref(), &group, facts));
    match tags {
        Ok(tags) => scope.rules_out(&tags).map_or(Ok(()), |foreign| {
            Err(BindingDenial::ForeignArn {
                arn: arn.clone(),
                foreign,
            }
            .into())
        }),
        // Do not deny the binding if `arnhook check` has no AWS access, because the command already reports that the
        // ARN was not looked up.
        Err(Stop::Denied(denial)) if denial.cause() == Cause::Unchecked => Ok(()),
        Err(stop) => Err(stop),
    }
}
