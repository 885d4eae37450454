//! Chooses the target group for `arnhook rebind`, and finds the risks that the user must confirm.

use crate::commands::survey::Survey;
use crate::kinds::binding::Stored;
use crate::kinds::binding::watching::advice::{Cause, Risk};
use crate::kinds::binding::watching::rebind::requested_group;
use crate::resources::target_group::{GroupArn, MAX_MATCHES};

pub struct Choice {
    pub arn: GroupArn,
    pub risks: Vec<Risk>,
}

/// Chooses the target group to rebind to. Returns `None` if the binding already uses that group, and an error if
/// arnhook's server would refuse the rebind.
pub fn make(
    survey: &Survey,
    binding: &Stored,
    to: Option<&GroupArn>,
    status: &str,
) -> Result<Option<Choice>, String> {
    let mut cases = survey.bindings.iter();
    let case = cases
        .find(|case| case.binding.uid == binding.uid && case.rebind.is_none())
        .ok_or_else(|| {
            format!("a rebind of this binding is under way, or has just ended. For details, run: {status}")
        })?;
    let asked = match (to, &case.cause) {
        (Some(arn), _) => arn.as_str(),
        // Do not choose a target group from the watcher's last report, because AWS may have changed since then.
        (None, _) if case.swept_at.is_some() => {
            return Err(format!(
                "without AWS credentials, this command cannot choose the target group. Give --to, or to learn more, run: {status}"
            ));
        }
        (None, Cause::Current) => return Ok(None),
        (None, Cause::Replaced { successor, .. }) => &successor.arn,
        (None, cause) if case.candidates.is_empty() => {
            return Err(format!(
                "{cause} Give --to, or to learn more, run: {status}"
            ));
        }
        (None, _) => {
            let arns = Vec::from_iter(case.candidates.iter().map(|to| to.arn.as_str()));
            return Err(format!(
                "the binding's selector identifies no single group. Give --to with one of: {}",
                arns.join(", ")
            ));
        }
    };
    if binding
        .bound
        .as_ref()
        .is_some_and(|bound| bound.as_str() == asked)
    {
        return Ok(None);
    }
    let arn = requested_group(binding, asked)?;
    let situation = survey.situation(case);
    let of_group = match (
        case.candidates.iter().find(|to| to.arn == asked),
        &case.seen,
    ) {
        (Some(to), _) => situation.check_move(to).map_err(|why| why.to_string())?,
        (None, Some(seen)) if seen.match_count <= MAX_MATCHES => {
            return Err(format!(
                "{arn} does not exist, or is not one of the groups that the binding's selector matches"
            ));
        }
        (None, _) => Some(Risk::Unchecked),
    };
    let mut risks = Vec::from_iter(of_group.into_iter().chain(situation.risk_of_any_move()));
    risks.dedup();
    Ok(Some(Choice { arn, risks }))
}
