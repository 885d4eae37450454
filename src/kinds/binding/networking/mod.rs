//! Handles a binding's `spec.networking`, the security group rule that lets load balancers reach the pods.

mod ports;
mod rule;
pub mod stored;

pub use ports::{Port, PortId, blocked_traffic, may_allow_tcp};
pub use rule::{Rule, bad_group_id, group_ids, parse};

use super::annotations::ALLOW_FROM;
use super::{Binding, REBIND_MANAGER};
use crate::kinds::reference::Side;
use crate::resources::load_balancer::NoSecurityGroups;
use crate::resources::target_group::GroupArn;
use crate::text::Quoted;

pub const PATH: [&str; 2] = ["spec", "networking"];

/// One version of a binding's security group rule: the annotation's ports (or why they are invalid), and the JSON of
/// `spec.networking`. The JSON can be compared as text, because the API server writes it in one canonical form.
pub type NetworkingSide<'a> = Side<'a, Result<Vec<Port>, String>, &'a str>;

pub fn side<'a>(binding: &Binding<'a>) -> NetworkingSide<'a> {
    let parse = |text: &str| {
        ports::parse(text).map_err(|error| {
            format!(
                "annotation {ALLOW_FROM} is {}, which is not a list of ports: {error}.",
                Quoted(text)
            )
        })
    };
    Side {
        metadata: binding.metadata,
        query: binding.metadata.annotation(ALLOW_FROM).map(parse),
        value: binding.view.spec.networking.and_then(rule::unless_empty),
    }
}

pub fn manifest_sets(binding: &Binding<'_>) -> bool {
    binding.metadata.manifest_sets(&PATH, Some(REBIND_MANAGER))
}

pub fn no_security_groups(group: &GroupArn, why: &NoSecurityGroups) -> String {
    let name = Quoted(group.name());
    let location = group.whereabouts();
    match why {
        NoSecurityGroups::NotInService => format!(
            "no load balancer forwards to target group {name} in {location}, so there is no security group to allow. Attach the group to a listener first."
        ),
        NoSecurityGroups::Lacking(load_balancer) => format!(
            "load balancer {}, which forwards to target group {name} in {location}, has no security group. \
             Remove the annotation {ALLOW_FROM}, and write spec.networking with an ipBlock for the load balancer's subnets.",
            Quoted(load_balancer)
        ),
    }
}
