//! Load balancers, their names and ARNs, and their security groups.

use super::target_group::{Group, GroupName};

/// A load balancer's name or its ARN.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadBalancerId(String);

impl LoadBalancerId {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        // Check the name as a target group name, because AWS has the same naming rules for load balancers.
        let name = name_in_arn(text).unwrap_or(text);
        GroupName::check(name).ok().map(|()| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn forwards_to(&self, group: &Group) -> bool {
        let is_this = |arn: &String| *arn == self.0 || name_in_arn(arn) == Some(&self.0);
        group.load_balancers.iter().any(is_this)
    }
}

/// Returns the NAME part of the load balancer ARN `arn:…:loadbalancer/TYPE/NAME/ID`.
pub fn name_in_arn(arn: &str) -> Option<&str> {
    let (_, resource) = arn.strip_prefix("arn:")?.split_once(":loadbalancer/")?;
    match resource.split('/').collect::<Vec<_>>()[..] {
        [_, name, _] => Some(name),
        _ => None,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadBalancer {
    pub name: String,
    pub security_groups: Vec<String>,
}

/// The reason why arnhook cannot write a security group rule for a target group's load balancers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoSecurityGroups {
    NotInService,
    /// The load balancer with this name has no security groups.
    Lacking(String),
}

/// Returns the sorted security group IDs of all `load_balancers`. Fails if a load balancer has no security group,
/// because a rule made from these IDs would block its traffic.
pub fn security_groups<'a>(
    load_balancers: impl Iterator<Item = &'a LoadBalancer>,
) -> Result<Vec<String>, NoSecurityGroups> {
    let mut ids = Vec::new();
    for load_balancer in load_balancers {
        if load_balancer.security_groups.is_empty() {
            return Err(NoSecurityGroups::Lacking(load_balancer.name.clone()));
        }
        ids.extend_from_slice(&load_balancer.security_groups);
    }
    ids.sort_unstable();
    ids.dedup();
    if ids.is_empty() {
        Err(NoSecurityGroups::NotInService)
    } else {
        Ok(ids)
    }
}
