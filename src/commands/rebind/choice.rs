//! Which group to ask for, and whether to ask the user first. The server has the last word on both.

use crate::commands::survey::{BindingCase, Survey};
use crate::kinds::binding::rebind::{contradiction, requested_group};
use crate::kinds::binding::state::Finding;
use crate::kinds::binding::{Stored, advice};
use crate::resources::target_group::{GroupArn, MAX_MATCHES};

pub struct Choice {
    pub arn: GroupArn,
    /// What the move could harm, if anything.
    pub doubt: Option<String>,
}

/// `None` if the binding is there already. The error is why the server would refuse.
pub fn make(
    survey: &Survey,
    binding: &Stored,
    to: Option<&GroupArn>,
    status: &str,
) -> Result<Option<Choice>, String> {
    let case = survey
        .bindings
        .iter()
        .find(|case| case.binding.uid == binding.uid && case.rebind.is_none());
    let case = case.ok_or_else(|| {
        format!("a rebind of it is under way, or has just ended. To see, run: {status}")
    })?;
    let arn = match (to, &case.finding) {
        (Some(arn), _) => arn,
        (None, Finding::Current) => return Ok(None),
        (None, Finding::Replaced(new) | Finding::NotFree(new, _)) => &new.successor.arn,
        (None, Finding::Unknown(why)) => {
            return Err(format!(
                "it is not known which group its selector means, as {why}. Give --to, or to learn more, run: {status}"
            ));
        }
        (None, Finding::Missing(why)) if matches(case).is_empty() => return Err(why.clone()),
        (None, _) => {
            return Err(format!(
                "its selector means no single group. Give --to with one of: {}",
                matches(case).join(", ")
            ));
        }
    };
    if binding.bound.as_ref() == Some(arn) {
        return Ok(None);
    }
    requested_group(binding, arn.as_str())?;
    let doubt = match (
        case.groups.iter().find(|detail| detail.group.arn == *arn),
        &case.seen,
    ) {
        (Some(new), _) => {
            if let Some(why) = contradiction(&binding.manifest_fields, &new.group) {
                return Err(why);
            }
            if !new.group.is_in_service()
                && case
                    .groups
                    .iter()
                    .any(|old| old.is_bound && old.group.is_in_service())
            {
                return Err("the bound group is in service and the new one is not. Have a load balancer use the new group first".to_owned());
            }
            new.obstacle
                .as_ref()
                .map(|obstacle| format!("The new {} {obstacle}.", advice::whereabouts(&new.group)))
        }
        (None, Some(seen)) if seen.match_count <= MAX_MATCHES => {
            return Err(format!(
                "{arn} does not exist, or is not one of the groups that its selector matches"
            ));
        }
        (None, _) => Some("arnhook cannot tell whose targets the new group holds.".to_owned()),
    };
    let eviction = |doubt: String| {
        format!("{doubt} The controller deregisters every target there that is not this binding's.")
    };
    let wait = survey.is_rebind_waiting(case).then(|| {
        "A rebind of it is waiting. If you end that wait, its pods may become NotReady or lose their security group rule.".to_owned()
    });
    Ok(Some(Choice {
        arn: arn.clone(),
        doubt: doubt.map(eviction).or(wait),
    }))
}

fn matches(case: &BindingCase) -> Vec<&str> {
    let others = case.groups.iter().filter(|detail| !detail.is_bound);
    others.map(|detail| detail.group.arn.as_str()).collect()
}
