//! From AWS's answer to a verdict.

use super::denial::Names;
use super::plan::{arn_in_words, name_in_words};
use super::{Denial, Lookup, Outcome, Request, Verdict, warnings};
use crate::binding::{Binding, Eligibility, Flavor, Inferred, Retarget, Selectors, Source, annotations};
use crate::policy::Judgement;
use crate::target_group::{Absence, Group, GroupArn, Place, Selector, Tags};
use crate::text::Quoted;

/// The values that the CRD's `targetGroupProtocol` takes. GENEVE is not one.
const CRD_PROTOCOLS: [&str; 8] = ["HTTP", "HTTPS", "TCP", "TLS", "UDP", "TCP_UDP", "QUIC", "TCP_QUIC"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagsNeeded {
    No,
    /// The verdict stands without them.
    ForWarning,
    ForPolicy,
}

/// Whether the group's tags should be read before [`conclude`].
pub fn tags_needed(request: &Request<'_>, group: &Group) -> TagsNeeded {
    if group.tags.is_some() {
        TagsNeeded::No
    } else if !request.already_holds(&group.arn) && request.judge(group.name(), None) == Judgement::NeedsTags {
        TagsNeeded::ForPolicy
    } else if request.binding.flavor == Flavor::AutoMode && request.stored.is_none() {
        TagsNeeded::ForWarning
    } else {
        TagsNeeded::No
    }
}

/// An ARN whose group's existence [`conclude`] must know: the one in a backup, or that a migration would leave.
pub fn existence_needed<'a>(request: &'a Request<'_>, lookup: &'a Lookup, group: &Group) -> Option<&'a GroupArn> {
    let other = match request.stored_with_arn() {
        Some((stored, stored_arn)) => is_migration(request, stored).then_some(stored_arn),
        None => restored_arn(request, lookup),
    };
    other.filter(|other| **other != group.arn && other.place() == group.arn.place())
}

fn restored_arn<'a>(request: &Request<'_>, lookup: &'a Lookup) -> Option<&'a GroupArn> {
    lookup.given.arn.as_ref().filter(|_| request.may_be_restore())
}

fn is_migration(request: &Request<'_>, stored: &Binding<'_>) -> bool {
    request.binding.has_selector() && !stored.has_selector()
}

/// `other_is_gone` answers [`existence_needed`], and is false if that asked for nothing.
pub fn conclude(request: &Request<'_>, lookup: &Lookup, group: &Group, other_is_gone: bool) -> Verdict {
    let mut verdict = judge(request, lookup, group, other_is_gone).unwrap_or_else(Verdict::deny);
    verdict.selector = Some(lookup.selector.to_string());
    warnings::add_for_group(request, group, &mut verdict);
    warnings::add(request, verdict)
}

fn judge(request: &Request<'_>, lookup: &Lookup, group: &Group, other_is_gone: bool) -> Result<Verdict, Denial> {
    // Policy goes first, since every later denial names the group.
    if !request.already_holds(&group.arn) && request.judge(group.name(), group.tags.as_deref()) != Judgement::Allowed {
        return Err(request.policy_denial(lookup.selector.in_words()));
    }
    let binding = &request.binding;
    let dead_arn = restored_arn(request, lookup).filter(|arn| other_is_gone || arn.place() != group.arn.place());
    check_selectors_agree(lookup, lookup.given.arn.as_ref().filter(|_| dead_arn.is_none()), group)?;
    check_group_is_usable(group)?;
    if let Some(dead_arn) = dead_arn {
        return Ok(restore(binding, dead_arn, group));
    }
    check_fields_fit(request, group)?;

    let Some((stored, stored_arn)) = request.stored_with_arn() else {
        let mut verdict = Verdict::with_arn(Outcome::Resolved, binding, &group.arn);
        verdict.fill_gaps(binding, |field| storable_value(field, group));
        verdict.set_retarget(binding, None);
        return Ok(verdict);
    };
    if *stored_arn == group.arn {
        let mut verdict = Verdict::keep(binding, stored, stored_arn);
        verdict.set_retarget(binding, None);
        return Ok(verdict);
    }
    let (flavor, asked) = (binding.flavor, lookup.selector.in_words());
    let (from, to) = (stored_arn.clone(), group.arn.clone());
    if is_migration(request, stored) && !other_is_gone {
        return Err(Denial::Migration { asked, from, to });
    }
    match Eligibility::of(binding).check(request.rebinding) {
        Ok(()) if watcher_can_follow(request, lookup, stored, group) => {
            Ok(keep_until_rebound(binding, stored, stored_arn, lookup, group))
        }
        eligible => Err(Denial::Retarget { flavor, asked, from, to, ineligible: eligible.err() }),
    }
}

fn storable_value(field: Inferred, group: &Group) -> Option<&str> {
    field.of(group).filter(|value| field != Inferred::Protocol || CRD_PROTOCOLS.contains(value))
}

/// The selector wins, and all that was filled in for the old group is replaced.
fn restore(binding: &Binding<'_>, dead_arn: &GroupArn, group: &Group) -> Verdict {
    let mut verdict = Verdict::with_arn(Outcome::Resolved, binding, &group.arn);
    for &field in binding.flavor.inferred_fields() {
        match (binding.inferred(field), storable_value(field, group)) {
            (given, Some(actual)) if given != Some(actual) => verdict.set(field.field(), actual),
            (Some(_), None) => verdict.remove(field.field()),
            _ => {}
        }
    }
    verdict.set_retarget(binding, None);
    let why =
        if dead_arn.place() == group.arn.place() { "no longer exists" } else { "is in another account or region" };
    verdict.warn(&format!(
        "the target group in spec.targetGroupARN {why}, so the annotation wins: the ARN and the fields that repeat \
         facts about the group are now those of {}",
        Quoted(group.name())
    ));
    verdict
}

fn check_selectors_agree(lookup: &Lookup, arn: Option<&GroupArn>, group: &Group) -> Result<(), Denial> {
    let given = &lookup.given;
    let other = match (given.names.first(), arn) {
        (Some(name), _) if name.1.as_str() != group.name() => name_in_words(name),
        (_, Some(arn)) if *arn != group.arn => arn_in_words(arn),
        _ => return Ok(()),
    };
    let looked_up = match &lookup.selector {
        Selector::Tags(tags) => format!("annotation {} is {}", annotations::TAGS, Quoted(&tags.to_string())),
        Selector::Name(_) => given.names.first().map(name_in_words).unwrap_or_default(),
    };
    Err(Denial::Conflict(format!("{looked_up}, which is now {}", group.arn), other))
}

fn check_group_is_usable(group: &Group) -> Result<(), Denial> {
    if let Some(kind) = group.target_type.as_deref().filter(|kind| !["ip", "instance"].contains(kind)) {
        return Err(Denial::Unusable { arn: group.arn.clone(), target_type: kind.to_owned() });
    }
    Ok(())
}

fn check_fields_fit(request: &Request<'_>, group: &Group) -> Result<(), Denial> {
    for field in Inferred::ALL {
        if let (Some(given), Some(actual)) = (request.binding.inferred(field), field.of(group))
            && given != actual
            && !request.is_carried_over(field.field(), |stored| stored.inferred(field) == Some(given))
        {
            let (given, actual) = (given.to_owned(), actual.to_owned());
            return Err(Denial::Contradicted { arn: group.arn.clone(), field: field.field(), given, actual });
        }
    }
    Ok(())
}

/// Whether the watcher can see the new selector in the stored object, and reach both groups.
fn watcher_can_follow(request: &Request<'_>, lookup: &Lookup, stored: &Binding<'_>, group: &Group) -> bool {
    let binding = &request.binding;
    let selector_survives =
        binding.has_selector_annotation() || lookup.given.names.iter().all(|(source, _)| *source == Source::NameField);
    // Elsewhere, or under another role, the stored ARN is out of reach, for the watcher and for upstream.
    let is_within_reach =
        stored.arn.as_ref().map(GroupArn::place) == Some(group.arn.place()) && binding.role_arn == stored.role_arn;
    selector_survives && lookup.given.arn.is_none() && is_within_reach
}

fn keep_until_rebound(
    binding: &Binding<'_>,
    stored: &Binding<'_>,
    stored_arn: &GroupArn,
    lookup: &Lookup,
    group: &Group,
) -> Verdict {
    let mut verdict = Verdict::keep(binding, stored, stored_arn);
    let stored_selector = Selectors::parse(stored, false).ok().and_then(|given| given.primary());
    let is_users_choice =
        stored_selector.as_ref() != Some(&lookup.selector) || Retarget::of(stored).is_to(&lookup.selector);
    let mut retarget = Retarget { to: is_users_choice.then(|| lookup.selector.to_string()), ..Retarget::default() };
    // Upstream would refuse a change to these, so they wait for the new binding.
    for field in Inferred::FIXED {
        if let (Some(given), Some(was)) = (binding.inferred(field), stored.inferred(field))
            && given != was
        {
            verdict.set(field.field(), was);
            retarget.spec.insert(field.field().to_owned(), given.to_owned());
        }
    }
    verdict.set_retarget(binding, retarget.to_annotation().as_deref());
    let when = match (is_users_choice, group.in_service) {
        (true, true) => "",
        (true, false) => ", once that group is in service or the bound one is not",
        (false, _) => ", once the bound group is not in service",
    };
    let name = Quoted(group.name());
    verdict.warn(&format!("the binding keeps its ARN for now; arnhook will recreate it on target group {name}{when}"));
    verdict
}

/// The denial for a lookup that gave no group.
pub fn explain_absence(request: &Request<'_>, lookup: &Lookup, absence: Absence, place: Place) -> Verdict {
    let (asked, place) = (lookup.selector.clone(), Box::new(place));
    let groups = |groups: &[Group]| visible(request, groups.iter().map(|group| (group.name(), group.tags.as_deref())));
    let mut verdict = Verdict::deny(match absence {
        Absence::NoSuchName { near } => {
            let near = visible(request, near.iter().map(|name| (name.as_str(), None)));
            Denial::NotFound { asked, place, near, unmatched: Vec::new(), without_hints: None }
        }
        Absence::NoTagMatch { unmatched, closest, without_hints } => {
            Denial::NotFound { asked, place, near: groups(&closest), unmatched, without_hints }
        }
        Absence::Ambiguous(mut matches) => {
            let all = groups(&matches);
            matches.retain(|group| group.in_service);
            Denial::Ambiguous { asked, place, matches: all, in_service: groups(&matches) }
        }
        Absence::OutOfBounds => request.policy_denial(asked.in_words()),
        Absence::Failed(failure) => Denial::Aws { asked: asked.in_words(), place, failure },
    });
    verdict.selector = Some(lookup.selector.to_string());
    warnings::add(request, verdict)
}

/// Names the groups that the policy is known to allow, and counts the rest.
fn visible<'a>(request: &Request<'_>, groups: impl Iterator<Item = (&'a str, Option<&'a Tags>)>) -> Names {
    let mut names = Names::default();
    for (name, tags) in groups {
        match request.judge(name, tags) {
            Judgement::Allowed => names.shown.push(name.to_owned()),
            Judgement::Refused | Judgement::NeedsTags => names.hidden += 1,
        }
    }
    names
}
