//! Works out which load balancers forward to which target groups once a Terraform plan is applied.

use std::collections::{HashMap, HashSet};

use super::attributes::Attribute;
use super::resource::{Resource, ResourceType};
use crate::resources::target_group::{Group, UnknownLoadBalancer};

#[derive(Default)]
pub struct Listeners {
    /// The load balancer ARNs for each target group, keyed by its ARN or, if it is new, its Terraform address. `None`
    /// stands for a load balancer whose ARN the plan does not show.
    load_balancers: HashMap<String, Vec<Option<String>>>,
    /// The ARNs of the target groups that a listener or listener rule stops forwarding to.
    left: HashSet<String>,
    /// Whether a listener forwards to a new target group that cannot be identified from the plan.
    has_unknown_target: bool,
}

impl Listeners {
    pub fn read(resources: &[Resource]) -> Self {
        let is_new_group = |resource: &&Resource| {
            resource.resource_type == ResourceType::TargetGroup && resource.is_created()
        };
        let new_groups: HashSet<&String> = resources
            .iter()
            .filter(is_new_group)
            .map(|group| &group.address)
            .collect();
        let mut listeners = Self::default();
        for resource in resources
            .iter()
            .filter(|resource| resource.resource_type == ResourceType::Listener)
        {
            let (mut groups, unknown) = targets(resource.after.as_ref());
            let (before, _) = targets(resource.before.as_ref());
            listeners
                .left
                .extend(before.into_iter().filter(|arn| !groups.contains(arn)));
            if unknown > 0 {
                let mut new = resource.refers_to.clone();
                new.retain(|address| new_groups.contains(address));
                listeners.has_unknown_target |= new.len() < unknown;
                groups.extend(new);
            }
            let load_balancer = resource.after.as_ref().and_then(load_balancer);
            for group in groups {
                listeners
                    .load_balancers
                    .entry(group)
                    .or_default()
                    .push(load_balancer.clone());
            }
        }
        listeners
    }

    /// Returns the target group with the load balancers that it will have once the plan is applied.
    pub fn apply_to(&self, group: Group) -> Group {
        let planned = self
            .load_balancers
            .get(group.arn.as_str())
            .map_or(&[][..], Vec::as_slice);
        let mut arns: Vec<String> = planned.iter().flatten().cloned().collect();
        let may_have_others = if !group.arn.is_assigned() {
            planned.is_empty() && self.has_unknown_target
        } else if group.arn.address().is_some() || self.left.contains(group.arn.as_str()) {
            // A listener outside the plan may also forward to this target group, so its list of load balancers may be
            // incomplete.
            true
        } else {
            arns.extend_from_slice(&group.load_balancers);
            false
        };
        arns.sort_unstable();
        arns.dedup();
        let new = planned
            .contains(&None)
            .then_some(UnknownLoadBalancer::Planned);
        Group {
            load_balancers: arns.into(),
            unknown_load_balancer: new.or(may_have_others.then_some(UnknownLoadBalancer::Possible)),
            ..group
        }
    }
}

/// Returns the target group ARNs that a listener or rule forwards to, and the number of ARNs not known yet.
fn targets(attributes: Option<&Attribute>) -> (Vec<String>, usize) {
    const KEYS: [&str; 6] = [
        "target_group_arn",
        "forward",
        "forward_config",
        "target_group",
        "target_groups",
        "arn",
    ];
    fn walk(value: &Attribute, arns: &mut Vec<String>, unknown: &mut usize) {
        match value {
            Attribute::Text(arn) if !arn.is_empty() => arns.push(arn.clone()),
            Attribute::List(blocks) => blocks.iter().for_each(|block| walk(block, arns, unknown)),
            Attribute::Map(_) => KEYS
                .iter()
                .for_each(|key| walk(value.get(key), arns, unknown)),
            _ => *unknown += usize::from(value.is_unknown()),
        }
    }
    let mut arns = Vec::new();
    let mut unknown = 0;
    for key in ["default_action", "action", "default_actions", "actions"] {
        attributes.inspect(|attributes| walk(attributes.get(key), &mut arns, &mut unknown));
    }
    (arns, unknown)
}

fn load_balancer(attributes: &Attribute) -> Option<String> {
    // A listener rule names only its listener, so derive the load balancer's ARN from the listener's ARN.
    let of_listener = || {
        Some(
            attributes
                .text("listener_arn")?
                .rsplit_once('/')?
                .0
                .replacen(":listener/", ":loadbalancer/", 1),
        )
    };
    attributes
        .text("load_balancer_arn")
        .map(str::to_owned)
        .or_else(of_listener)
}
