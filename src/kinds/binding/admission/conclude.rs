//! Decides whether to admit a binding, and how to patch it, once its target group has been looked up in AWS.

use super::denial::BindingDenial;
use super::gather::{Found, gather};
use super::request::BindingRequest;
use super::triage::{arn_in_words, name_in_words};
use super::{Lookup, allow_from, edits, occupied, warnings};
use crate::kinds::binding::controller_rules::CRD_PROTOCOLS;
use crate::kinds::binding::{
    Binding, Eligibility, Inferred, NameSource, Retarget, Selectors, annotations,
};
use crate::policy::Judgement;
use crate::resources::target_group::{Group, GroupArn, Selector};
use crate::resources::{Facts, Pending, depends_on_scope};
use crate::text::Quoted;
use crate::verdict::{Concern, Denial, MoveRequest, Outcome, Stop, Verdict};

pub fn conclude(
    request: &BindingRequest<'_>,
    lookup: &Lookup,
    facts: &mut Facts,
) -> Result<Verdict, Pending> {
    let mut verdict = match gather(request, lookup, facts) {
        Ok(Found {
            group,
            other_is_gone,
        }) => {
            let mut verdict = verdict_or_stop(request, lookup, &group, other_is_gone, facts)
                .or_else(Stop::into_verdict)?;
            warnings::add_for_group(request, &group, &mut verdict);
            verdict.found = Some(group);
            verdict
        }
        Err(stop) => stop.into_verdict()?,
    };
    verdict.selector = Some(lookup.selector.to_string());
    Ok(warnings::add(request, verdict))
}

fn verdict_or_stop(
    request: &BindingRequest<'_>,
    lookup: &Lookup,
    group: &Group,
    other_is_gone: bool,
    facts: &mut Facts,
) -> Result<Verdict, Stop> {
    // Check the policy first, because every later denial reveals the target group's name.
    if !request.already_holds(&group.arn)
        && request.ask_policy(group.name(), group.tags.as_deref()) != Judgement::Allowed
    {
        return Err(request.policy_denial(lookup.selector.in_words()).into());
    }
    if let Some(foreign) = group
        .tags
        .as_deref()
        .and_then(|tags| lookup.scope.rules_out(tags))
    {
        return Err(BindingDenial::Foreign {
            arn: group.arn.clone(),
            foreign,
        }
        .into());
    }
    let binding = &request.binding;
    let dead_arn = lookup
        .restored_arn(request)
        .filter(|arn| other_is_gone || !arn.is_beside(&group.arn));
    check_selectors_agree(
        lookup,
        lookup.given.arn.as_ref().filter(|_| dead_arn.is_none()),
        group,
    )?;
    check_group_is_usable(group)?;
    if let Some(dead_arn) = dead_arn {
        occupied::check(request, lookup, group, None, facts)?;
        return Ok(restore(binding, dead_arn, group));
    }
    check_fields_fit(request, group)?;

    let Some((stored, stored_arn)) = request.stored_with_arn() else {
        occupied::check(request, lookup, group, None, facts)?;
        let mut verdict = edits::with_arn(Outcome::Resolved, binding, &group.arn);
        edits::fill_gaps(&mut verdict, binding, |field| storable_value(field, group));
        edits::set_retarget(&mut verdict, binding, None);
        return Ok(verdict);
    };
    if *stored_arn == group.arn {
        let mut verdict = edits::keep(binding, stored, stored_arn);
        edits::set_retarget(&mut verdict, binding, None);
        return Ok(verdict);
    }
    let binding_api = binding.binding_api;
    let asked = lookup.selector.in_words();
    let from = stored_arn.clone();
    let to = group.arn.clone();
    if request.is_migration() && !other_is_gone {
        return Err(BindingDenial::Migration { asked, from, to }.into());
    }
    if binding.arn_text.is_some_and(depends_on_scope) && !other_is_gone {
        return Err(BindingDenial::ScopeMayHaveChanged { from, to }.into());
    }
    let eligible = Eligibility::of(binding).check(request.rebinding);
    if eligible.is_ok() && watcher_can_rebind(request, lookup, stored, group) {
        occupied::check(request, lookup, group, Some(stored), facts)?;
        return Ok(keep_until_rebound(
            request, stored, stored_arn, lookup, group,
        ));
    }
    // Flux may delete and recreate a binding when a change of target group is denied, so first check that the create
    // would be admitted.
    occupied::check(request, lookup, group, None, facts)?;
    allow_from::check_as_create(request, group, facts)?;
    Err(BindingDenial::Retarget {
        binding_api,
        asked,
        from,
        to,
        is_by_tags: matches!(lookup.selector, Selector::Tags(_)),
        ineligible: eligible.err(),
    }
    .into())
}

fn storable_value(field: Inferred, group: &Group) -> Option<&str> {
    field
        .of(group)
        .filter(|value| field != Inferred::Protocol || CRD_PROTOCOLS.contains(value))
}

/// Admits a restored binding whose ARN is out of date. The ARN and the fields that were filled in with it are replaced
/// from the target group that the selector matches now.
fn restore(binding: &Binding<'_>, dead_arn: &GroupArn, group: &Group) -> Verdict {
    let mut verdict = edits::with_arn(Outcome::Resolved, binding, &group.arn);
    for &field in binding.binding_api.inferred_fields() {
        match (binding.inferred(field), storable_value(field, group)) {
            (given, Some(actual)) if given != Some(actual) => {
                verdict.set(&["spec", field.field()], actual)
            }
            (Some(_), None) => verdict.remove(&["spec", field.field()]),
            _ => {}
        }
    }
    edits::set_retarget(&mut verdict, binding, None);
    let why = if dead_arn.is_beside(&group.arn) {
        "no longer exists"
    } else {
        "is in another account or region"
    };
    verdict.warn(Concern::ValueReplaced, &format!(
        "the target group in spec.targetGroupARN {why}, so the annotation wins: the ARN, and fields such as \
         targetType, now come from target group {}",
        Quoted(group.name())
    ));
    verdict
}

fn check_selectors_agree(
    lookup: &Lookup,
    arn: Option<&GroupArn>,
    group: &Group,
) -> Result<(), Denial> {
    let given = &lookup.given;
    let other = match (given.names.first(), arn) {
        (Some(name), _) if name.1.as_str() != group.name() => name_in_words(name),
        (_, Some(arn)) if *arn != group.arn => arn_in_words(arn),
        _ => return Ok(()),
    };
    let looked_up = match &lookup.selector {
        Selector::Tags(tags) => format!(
            "annotation {} is {}",
            annotations::TAGS,
            Quoted(&tags.to_string())
        ),
        Selector::Name(_) => given.names.first().map(name_in_words).unwrap_or_default(),
    };
    Err(BindingDenial::Conflict(format!("{looked_up}, which is now {}", group.arn), other).into())
}

fn check_group_is_usable(group: &Group) -> Result<(), Denial> {
    if let Some(kind) = group
        .target_type
        .as_deref()
        .filter(|kind| !["ip", "instance"].contains(kind))
    {
        return Err(BindingDenial::Unusable {
            arn: group.arn.clone(),
            target_type: kind.to_owned(),
        }
        .into());
    }
    Ok(())
}

fn check_fields_fit(request: &BindingRequest<'_>, group: &Group) -> Result<(), Denial> {
    for field in Inferred::ALL {
        if let (Some(given), Some(actual)) = (request.binding.inferred(field), field.of(group))
            && given != actual
            && !request.is_carried_over(field.field(), |stored| {
                stored.inferred(field) == Some(given)
            })
        {
            let given = given.to_owned();
            let actual = field.shown(group, actual);
            return Err(BindingDenial::Contradicted {
                arn: group.arn.clone(),
                field: field.field(),
                given,
                actual,
            }
            .into());
        }
    }
    Ok(())
}

/// Whether the watcher could carry out a rebind, which needs the new selector to be stored in the binding, and both
/// target groups to have the same account, region and IAM role.
fn watcher_can_rebind(
    request: &BindingRequest<'_>,
    lookup: &Lookup,
    stored: &Binding<'_>,
    group: &Group,
) -> bool {
    let binding = &request.binding;
    let selector_survives = binding.has_selector_annotation()
        || lookup
            .given
            .names
            .iter()
            .all(|(source, _)| *source == NameSource::NameField);
    // A rebind needs the same account, region and IAM role, because after a change to any of them neither the watcher
    // nor the controller can reach the old target group.
    let is_within_reach = stored.arn.as_ref().map(GroupArn::scope) == Some(group.arn.scope())
        && binding.role_arn == stored.role_arn;
    selector_survives && lookup.given.arn.is_none() && is_within_reach
}

fn keep_until_rebound(
    request: &BindingRequest<'_>,
    stored: &Binding<'_>,
    stored_arn: &GroupArn,
    lookup: &Lookup,
    group: &Group,
) -> Verdict {
    let binding = &request.binding;
    let mut verdict = edits::keep(binding, stored, stored_arn);
    let stored_selector = Selectors::parse(stored, false, request.placeholders)
        .ok()
        .and_then(|given| given.primary());
    let is_changed = stored_selector.as_ref() != Some(&lookup.selector);
    let earlier = Retarget::of(stored);
    let is_users_choice = is_changed || earlier.is_to(&lookup.selector);
    let asked_for = if is_changed {
        verdict.move_request = Some(MoveRequest::Retarget(group.arn.to_string()).into());
        Some(group.arn.to_string())
    } else {
        earlier.group
    };
    let mut retarget = Retarget {
        to: is_users_choice.then(|| lookup.selector.to_string()),
        group: asked_for.filter(|_| is_users_choice),
        ..Retarget::default()
    };
    // The controller refuses changes to these fields, so keep their stored values, and save the new values in the
    // `retarget` annotation for the binding that the rebind will create.
    for field in Inferred::FIXED {
        if let (Some(given), Some(was)) = (binding.inferred(field), stored.inferred(field))
            && given != was
        {
            verdict.set(&["spec", field.field()], was);
            retarget
                .spec
                .insert(field.field().to_owned(), given.to_owned());
        }
    }
    edits::set_retarget(&mut verdict, binding, retarget.to_annotation().as_deref());
    let when = match (is_users_choice, group.is_in_service()) {
        (true, true) => "",
        (true, false) => ", once that group is in service or the current target group is not",
        (false, _) => ", once its current target group is not in service",
    };
    let name = Quoted(group.name());
    verdict.warn(Concern::AwaitsRebind, &format!(
        "the binding keeps its ARN for now; arnhook will recreate it on target group {name}{when}"
    ));
    verdict
}
