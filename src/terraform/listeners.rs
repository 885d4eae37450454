//! Which load balancers forward to which groups once a plan is applied.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::attributes::{Attributes, is_unknown};
use super::configuration::Configuration;
use super::file::{Resource, ResourceType};

/// In place of a load balancer's ARN: one that the plan creates, and one that may or may not be there.
pub const NEW: &str = "new";
pub const PERHAPS: &str = "perhaps";

#[derive(Default)]
pub struct Listeners {
    /// By a group's ARN or, if it is new, its address.
    load_balancers: HashMap<String, Vec<String>>,
    /// The groups that some listener or rule stops forwarding to.
    left: HashSet<String>,
    /// Some listener forwards to a new group, and there is no telling which.
    has_unknown_target: bool,
}

impl Listeners {
    pub fn read(resources: &[Resource], configuration: &Configuration) -> Self {
        let is_new_group = |resource: &&Resource| {
            resource.resource_type == ResourceType::TargetGroup && resource.is_created
        };
        let new_groups: HashSet<&String> = resources
            .iter()
            .filter(is_new_group)
            .map(|group| &group.address)
            .collect();
        let mut listeners = Self::default();
        for resource in resources.iter().filter(|resource| {
            matches!(
                resource.resource_type,
                ResourceType::Listener | ResourceType::ListenerRule
            )
        }) {
            let (mut groups, unknown) = targets(resource.after.as_ref());
            let (before, _) = targets(resource.before.as_ref());
            listeners
                .left
                .extend(before.into_iter().filter(|arn| !groups.contains(arn)));
            if unknown > 0 {
                let mut new = configuration.referred_to(resource, &["target_group_arn", "arn"]);
                new.retain(|address| new_groups.contains(address));
                listeners.has_unknown_target |= new.len() < unknown;
                groups.extend(new);
            }
            let load_balancer = resource
                .after
                .as_ref()
                .and_then(load_balancer)
                .unwrap_or_else(|| NEW.to_owned());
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

    pub fn of_new_group(&self, address: &str) -> Vec<String> {
        let perhaps = || Vec::from_iter(self.has_unknown_target.then(|| PERHAPS.to_owned()));
        self.load_balancers
            .get(address)
            .cloned()
            .unwrap_or_else(perhaps)
    }

    /// `today` is `None` if AWS was not asked.
    pub fn of_existing_group(&self, arn: &str, today: Option<&[String]>) -> Vec<String> {
        let mut load_balancers = self.load_balancers.get(arn).cloned().unwrap_or_default();
        match today.filter(|_| !self.left.contains(arn)) {
            Some(today) => load_balancers.extend_from_slice(today),
            // A listener outside the plan may forward to it too.
            None => load_balancers.push(PERHAPS.to_owned()),
        }
        load_balancers.sort_unstable();
        load_balancers.dedup();
        load_balancers
    }
}

/// The ARNs that it forwards to, and how many more are unknown.
fn targets(attributes: Option<&Attributes>) -> (Vec<String>, usize) {
    fn walk(value: &Value, arns: &mut Vec<String>, unknown: &mut usize) {
        match value {
            Value::String(arn) if !arn.is_empty() => arns.push(arn.clone()),
            Value::Array(blocks) => blocks.iter().for_each(|block| walk(block, arns, unknown)),
            Value::Object(_) => ["target_group_arn", "forward", "target_group", "arn"]
                .iter()
                .for_each(|key| walk(&value[key], arns, unknown)),
            _ => *unknown += usize::from(is_unknown(value)),
        }
    }
    let mut arns = Vec::new();
    let mut unknown = 0;
    for key in ["default_action", "action"] {
        attributes.inspect(|attributes| walk(attributes.get(key), &mut arns, &mut unknown));
    }
    (arns, unknown)
}

fn load_balancer(attributes: &Attributes) -> Option<String> {
    // A listener's ARN is its load balancer's, with one more ID.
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
