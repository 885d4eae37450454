//! Denies a binding to a target group that serves another cluster, because the controller deregisters every target that
//! does not belong to the binding.

use super::Lookup;
use super::denial::BindingDenial;
use super::request::BindingRequest;
use crate::kinds::Origin;
use crate::kinds::binding::occupancy::{Occupancy, OwnTargets};
use crate::kinds::binding::{Binding, BindingApi, Inferred};
use crate::resources::target_group::{Group, GroupArn, OwnSource, Target};
use crate::resources::{AwsError, Facts};
use crate::text::Quoted;
use crate::verdict::Stop;

/// Denies a binding that would deregister another cluster's healthy targets from `group`.
///
/// `rebound_from` is the stored binding, if a rebind will move it. The targets in its current target group then count
/// as the binding's own.
pub fn check(
    request: &BindingRequest<'_>,
    lookup: &Lookup,
    group: &Group,
    rebound_from: Option<&Binding<'_>>,
    facts: &mut Facts,
) -> Result<(), Stop> {
    if !is_in_doubt(request, lookup, group) {
        return Ok(());
    }
    let role = lookup.role.as_ref();
    let unread = |arn: &GroupArn, failure: &AwsError, facts: &mut Facts| {
        let asked = format!("the targets of target group {}", Quoted(arn.name()));
        Stop::aws(facts, role, &asked, failure)
    };
    let targets = facts.targets.get(role, group.arn.clone())?;
    let targets = targets.map_err(|failure| unread(&group.arn, &failure, facts))?;
    if !targets.iter().any(Target::is_healthy) {
        return Ok(());
    }

    let holds_instances = group.target_type.as_deref() == Some("instance");
    let source = if holds_instances {
        Some(OwnSource::Nodes)
    } else {
        request
            .binding
            .service()
            .map(|name| OwnSource::Service(name.to_owned()))
    };
    let mut own = OwnTargets::default();
    if let Some(source) = source {
        let read = facts.own_targets.get(None, source.clone())?;
        own.extend(&read.map_err(|why| BindingDenial::OwnUnreadable {
            arn: group.arn.clone(),
            source,
            why,
        })?);
    }
    let own_vpc = rebound_from.and_then(|stored| stored.inferred(Inferred::VpcId));
    let mut evicted = Occupancy::evicted(group, &targets, &own, own_vpc);
    if let Some(bound) = rebound_from.and_then(|stored| stored.arn.as_ref())
        && !evicted.is_empty()
        && !holds_instances
    {
        match facts.targets.get(role, bound.clone())? {
            Ok(targets) => own.extend(targets.iter().map(|target| &target.id)),
            Err(AwsError::NotFound { .. }) => {}
            Err(failure) => return Err(unread(bound, &failure, facts)),
        }
        evicted = Occupancy::evicted(group, &targets, &own, own_vpc);
    }
    if evicted.is_empty() {
        return Ok(());
    }
    Err(BindingDenial::Occupied {
        asked: lookup.selector.clone(),
        arn: group.arn.clone(),
        evicted,
        holds_instances,
        missing_tags: missing_tags(lookup, group),
    }
    .into())
}

/// Whether the target group takes traffic, and nothing shows that the user means to take it over.
fn is_in_doubt(request: &BindingRequest<'_>, lookup: &Lookup, group: &Group) -> bool {
    let binding = &request.binding;
    let is_known_to_be_meant = if lookup.scope.is_empty() {
        !lookup.given.names.is_empty()
    } else {
        missing_tags(lookup, group).is_empty()
    };
    // Only the webhook makes this check, because arnhook's commands have no cluster to compare the targets with.
    request.origin == Origin::ApiServer
        && group.is_in_service()
        && !is_known_to_be_meant
        && lookup.given.arn.as_ref() != Some(&group.arn)
        && !binding.is_shared()
        && binding.binding_api != BindingApi::AutoMode
}

fn missing_tags(lookup: &Lookup, group: &Group) -> Vec<String> {
    lookup
        .scope
        .missing_from(&group.tags.clone().unwrap_or_default())
}
