//! Load balancers, as far as their security groups go.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadBalancer {
    pub name: String,
    pub security_groups: Vec<String>,
}

/// Why no rule can be written for a target group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoSecurityGroups {
    NotInService,
    /// The name of a load balancer that has none.
    Lacking(String),
}

/// The security groups of all of `load_balancers`, sorted. One that has none would be locked out, so that is an error.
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
