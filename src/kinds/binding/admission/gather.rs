//! Asks for the AWS data that is needed to admit a binding.

use std::collections::HashMap;
use std::sync::Arc;

use super::Lookup;
use super::denial::{BindingDenial, Names};
use super::request::BindingRequest;
use crate::kinds::binding::BindingApi;
use crate::policy::Judgement;
use crate::resources::target_group::{Group, GroupArn, GroupName, LookupError, Selector};
use crate::resources::{AwsError, Facts, Need, Pending, Role, Tags};
use crate::text::Quoted;
use crate::verdict::Stop;

pub struct Found {
    /// The selected target group. Its tags are included if the cluster's scope, the policy or a warning depends on
    /// them.
    pub group: Group,
    /// Whether the binding's previous target group is known to be deleted. That is checked only when a binding is
    /// restored from a backup, or gets its first selector.
    pub other_is_gone: bool,
}

pub fn gather(
    request: &BindingRequest<'_>,
    lookup: &Lookup,
    facts: &mut Facts,
) -> Result<Found, Stop> {
    let role = lookup.role.as_ref();
    let mut group = match preferred_group(lookup, facts)? {
        Some(group) => group,
        None if lookup.confined_to.is_some() => {
            return Err(request.policy_denial(lookup.selector.in_words()).into());
        }
        None => facts
            .groups
            .get(role, lookup.selector.clone())?
            .or_else(|error| explain(request, lookup, error, facts))?,
    };
    // Request the tags and the previous target group before using either, so that both are fetched together.
    let tags = need_for_tags(request, lookup, &group)
        .map(|need| (need, facts.group_tags.get(role, (group.arn.clone(), need))));
    let other =
        other_arn(request, lookup, &group).map(|arn| facts.groups_by_arn.get(role, arn.clone()));
    match tags {
        Some((Need::ForWarning, tags)) => group.tags = tags?.ok(),
        Some((Need::ForVerdict, tags)) => {
            group.tags = Some(tags?.map_err(|failure| failed(lookup, &failure, facts))?)
        }
        None => {}
    }
    let other_is_gone = match other {
        Some(other) => other?
            .map_err(|failure| failed(lookup, &failure, facts))?
            .is_none(),
        None => false,
    };
    Ok(Found {
        group,
        other_is_gone,
    })
}

/// Returns the target group of [`Lookup::preferred`], if the selector matches it. No other target group is read.
fn preferred_group(lookup: &Lookup, facts: &mut Facts) -> Result<Option<Group>, Stop> {
    let (Some(arn), role) = (lookup.preferred(), lookup.role.as_ref()) else {
        return Ok(None);
    };
    let group = facts.groups_by_arn.get(role, arn.clone())?;
    let Some(group) = group.map_err(|failure| failed(lookup, &failure, facts))? else {
        return Ok(None);
    };
    Ok(match &lookup.selector {
        Selector::Name(name) => (name.as_str() == group.name()).then_some(group),
        Selector::Tags(wanted) => {
            let tags = facts
                .group_tags
                .get(role, (arn.clone(), Need::ForVerdict))?;
            let tags = tags.map_err(|failure| failed(lookup, &failure, facts))?;
            wanted.matches(&tags).then_some(Group {
                tags: Some(tags),
                ..group
            })
        }
    })
}

/// Reads the tags of a target group whose ARN the request gave. `group` describes it for messages. "Not found" is a
/// denial rather than a temporary failure, because no earlier lookup has shown that the group exists.
pub fn tags_of_given_arn(
    arn: &GroupArn,
    role: Option<&Role>,
    group: &str,
    facts: &mut Facts,
) -> Result<Arc<Tags>, Stop> {
    match facts
        .group_tags
        .get(role, (arn.clone(), Need::ForVerdict))?
    {
        Ok(tags) => Ok(tags),
        Err(AwsError::NotFound { .. }) => Err(BindingDenial::NoSuchArn {
            group: group.to_owned(),
            location: facts.locations.get(role, None)?,
        }
        .into()),
        Err(failure) => Err(Stop::aws(
            facts,
            role,
            &format!("the tags of {group}"),
            &failure,
        )),
    }
}

/// Applies the policy before an ARN from the request is looked up. The validating webhook checks the policy too late:
/// by then arnhook would already have assumed an IAM role that the policy refuses.
pub fn check_policy(
    request: &BindingRequest<'_>,
    role: Option<&Role>,
    arn: &GroupArn,
    facts: &mut Facts,
) -> Result<(), Stop> {
    let group = format!("target group {}", Quoted(arn.name()));
    let refuses_role = request
        .enforced_policy()
        .is_some_and(|policy| policy.refuses_role(request.claimant()));
    let judgement = match request.ask_policy(arn.name(), None) {
        _ if refuses_role => Judgement::Refused,
        _ if request.already_holds(arn) => Judgement::Allowed,
        Judgement::NeedsTags => {
            let tags = tags_of_given_arn(arn, role, &group, facts)?;
            request.ask_policy(arn.name(), Some(&tags))
        }
        judgement => judgement,
    };
    if judgement == Judgement::Allowed {
        Ok(())
    } else {
        Err(request.policy_denial(group).into())
    }
}

fn need_for_tags(request: &BindingRequest<'_>, lookup: &Lookup, group: &Group) -> Option<Need> {
    if group.tags.is_some() {
        None
    } else if !lookup.scope.is_empty()
        || (!request.already_holds(&group.arn)
            && request.ask_policy(group.name(), None) == Judgement::NeedsTags)
    {
        Some(Need::ForVerdict)
    } else if request.binding.binding_api == BindingApi::AutoMode && request.stored.is_none() {
        Some(Need::ForWarning)
    } else {
        None
    }
}

fn other_arn<'a>(
    request: &'a BindingRequest<'_>,
    lookup: &'a Lookup,
    group: &Group,
) -> Option<&'a GroupArn> {
    let other = match request.stored_with_arn() {
        Some((_, stored_arn)) => request.is_migration().then_some(stored_arn),
        None => lookup.restored_arn(request),
    };
    other.filter(|other| **other != group.arn && other.is_beside(&group.arn))
}

fn failed(lookup: &Lookup, failure: &AwsError, facts: &mut Facts) -> Stop {
    Stop::aws(
        facts,
        lookup.role.as_ref(),
        &lookup.selector.in_words(),
        failure,
    )
}

/// Builds the denial for a lookup that did not find exactly one target group.
fn explain(
    request: &BindingRequest<'_>,
    lookup: &Lookup,
    error: LookupError,
    facts: &mut Facts,
) -> Result<Group, Stop> {
    let asked = lookup.selector.clone();
    let role = lookup.role.as_ref();
    let names = |groups: &[Group]| {
        visible(
            request,
            groups
                .iter()
                .map(|group| (group.name(), group.tags.as_deref())),
        )
    };
    let denial = match error {
        LookupError::Failed(failure) => return Err(failed(lookup, &failure, facts)),
        LookupError::NoSuchName { near } => {
            let location = facts.locations.get(role, None)?;
            let near = suggestions(request, lookup, &near, facts)?;
            BindingDenial::NotFound {
                asked,
                location,
                near,
                unmatched: Vec::new(),
                without_hints: None,
            }
        }
        LookupError::NoTagMatch {
            unmatched,
            closest,
            without_hints,
        } => {
            let location = facts.locations.get(role, None)?;
            if let (Selector::Tags(tags), Some(written)) = (&asked, request.binding.tags_annotation)
                && let Some(mistake) = tags.likely_mistake(written)
            {
                return Err(BindingDenial::Misread { location, mistake }.into());
            }
            if let Some(denial) = other_clusters(request, lookup, &closest) {
                return Err(denial.into());
            }
            BindingDenial::NotFound {
                asked,
                location,
                near: names(&closest),
                unmatched,
                without_hints,
            }
        }
        LookupError::Ambiguous(mut groups) => {
            let location = facts.locations.get(role, None)?;
            let matches = names(&groups);
            groups.retain(|group| group.is_in_service());
            BindingDenial::Ambiguous {
                asked,
                location,
                matches,
                in_service: names(&groups),
            }
        }
    };
    Err(denial.into())
}

/// Returns the similar target group names that a "not found" denial may suggest. Reads the tags of the closest matches,
/// if the policy or the cluster's scope needs tags to decide that.
fn suggestions(
    request: &BindingRequest<'_>,
    lookup: &Lookup,
    near: &[String],
    facts: &mut Facts,
) -> Result<Names, Pending> {
    const MAX_READ: usize = 10;
    let role = lookup.role.as_ref();
    let needs_tags = |name: &str| match request.ask_policy(name, None) {
        Judgement::Allowed => !lookup.scope.is_empty(),
        judgement => judgement == Judgement::NeedsTags,
    };
    let mut tags_of = |name: &str| -> Result<Option<Arc<Tags>>, Pending> {
        let Ok(name) = GroupName::parse(name) else {
            return Ok(None);
        };
        let Ok(group) = facts.groups.get(role, Selector::Name(name))? else {
            return Ok(None);
        };
        Ok(facts
            .group_tags
            .get(role, (group.arn, Need::ForWarning))?
            .ok())
    };
    // Request every target group's tags before using any, so that they are fetched together.
    let asked = near.iter().filter(|name| needs_tags(name)).take(MAX_READ);
    let answers: Vec<_> = asked
        .map(|name| tags_of(name).map(|tags| (name, tags)))
        .collect();
    let tags: HashMap<&String, Option<Arc<Tags>>> =
        answers.into_iter().collect::<Result<_, _>>()?;
    let with_tags = near
        .iter()
        .map(|name| (name.as_str(), tags.get(name).and_then(Option::as_deref)));
    Ok(visible(
        request,
        with_tags.filter(|(_, tags)| tags.is_none_or(|tags| lookup.scope.admits(tags))),
    ))
}

/// Returns a denial if one of `groups` has all the selector's tags, but is ruled out as another cluster's.
fn other_clusters(
    request: &BindingRequest<'_>,
    lookup: &Lookup,
    groups: &[Group],
) -> Option<BindingDenial> {
    let Selector::Tags(wanted) = &lookup.selector else {
        return None;
    };
    groups.iter().find_map(|group| {
        let tags = group
            .tags
            .as_deref()
            .filter(|tags| wanted.is_carried_by(tags))?;
        let foreign = lookup.scope.rules_out(tags)?;
        let may_name = request.ask_policy(group.name(), Some(tags)) == Judgement::Allowed;
        may_name.then(|| BindingDenial::OnlyForeign {
            asked: lookup.selector.in_words(),
            arn: group.arn.clone(),
            foreign,
        })
    })
}

/// Returns the names of the target groups that the policy is known to allow, and a count of the rest.
fn visible<'a>(
    request: &BindingRequest<'_>,
    groups: impl Iterator<Item = (&'a str, Option<&'a Tags>)>,
) -> Names {
    let mut names = Names::default();
    for (name, tags) in groups {
        match request.ask_policy(name, tags) {
            Judgement::Allowed => names.shown.push(name.to_owned()),
            Judgement::Refused | Judgement::NeedsTags => names.hidden += 1,
        }
    }
    names
}
