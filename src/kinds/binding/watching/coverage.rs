//! Decides whether a new target group already serves a binding's pods, in which case the rebind is not urgent.

use std::collections::BTreeSet;

use crate::kinds::binding::occupancy::canonical;
use crate::resources::target_group::{Group, Target};

/// One address in a Service's EndpointSlices.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub address: String,
    pub ports: Vec<i32>,
    pub is_ready: bool,
}

/// How well a new target group already serves a binding's pods. Health matters because the controller fails a pod's
/// readiness gate unless the pod's target is `healthy`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// The new target group lacks a ready pod, or holds none of the pods, so waiting for health checks would not help.
    Lacking,
    /// The new target group holds every ready pod, but some have not passed their health checks yet.
    Unsettled,
    /// The new target group holds every ready pod, but AWS reports some as `unused`. Either health checks have not
    /// begun, or no load balancer uses the group any more.
    Unused,
    /// Every ready pod fails the new target group's health checks. The set has the reasons that AWS gives.
    Unhealthy(BTreeSet<String>),
    /// Moving the binding to the new target group would fail no pod's readiness gate.
    Healthy,
}

impl Coverage {
    /// Compares an `ip` target group's targets with the Service's endpoints. A pod that is not ready need not be a
    /// target. Its health counts only if no pod is ready, as when all of them wait for their readiness gates.
    pub fn of(group: &Group, targets: &[Target], endpoints: &BTreeSet<Endpoint>) -> Self {
        let is_ipv6 = group.ip_address_type.as_deref() == Some("ipv6");
        let (mut ready, mut not_ready) = (Vec::new(), Vec::new());
        for endpoint in endpoints
            .iter()
            .filter(|endpoint| endpoint.address.contains(':') == is_ipv6)
        {
            let address = canonical(&endpoint.address);
            let is_its = |target: &&Target| {
                !target.is_leaving
                    && target
                        .port
                        .is_some_and(|port| endpoint.ports.contains(&port))
                    && canonical(&target.id) == address
            };
            match targets.iter().find(is_its) {
                Some(target) if endpoint.is_ready => ready.push(target),
                Some(target) => not_ready.push(target),
                None if endpoint.is_ready => return Self::Lacking,
                None => {}
            }
        }
        let has_ready_pods = !ready.is_empty();
        let held = if has_ready_pods { ready } else { not_ready };
        let count = |state: &str| held.iter().filter(|target| target.state == state).count();
        if held.is_empty() {
            Self::Lacking
        } else if count("unused") > 0 {
            Self::Unused
        } else if count("initial") > 0 {
            Self::Unsettled
        } else if !has_ready_pods || count("healthy") == held.len() {
            Self::Healthy
        } else if count("unhealthy") == held.len() {
            Self::Unhealthy(
                held.iter()
                    .filter_map(|target| target.reason.clone())
                    .collect(),
            )
        } else {
            Self::Unsettled
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_covers_a_service_if_it_holds_every_ready_pod_on_its_port() {
        // `?` marks a pod that is not ready, and `^` one on another port.
        for (pods, targets, expected) in [
            ("a b", "a=healthy b=healthy gone=initial", Coverage::Healthy),
            ("a b?", "a=healthy b=initial", Coverage::Healthy),
            ("a?", "a=unhealthy", Coverage::Healthy),
            ("a b", "a=healthy b=initial", Coverage::Unsettled),
            ("a b", "a=healthy b=unhealthy", Coverage::Unsettled),
            ("a b", "a=initial b=unhealthy", Coverage::Unsettled),
            ("a b", "a=healthy b=unused", Coverage::Unused),
            (
                "a b?",
                "a=unhealthy b=healthy",
                Coverage::Unhealthy(BTreeSet::new()),
            ),
            ("a b?", "a=initial", Coverage::Unsettled),
            ("a?", "a=initial", Coverage::Unsettled),
            ("a 2001:db8::1", "a=initial", Coverage::Unsettled),
            ("a b", "a=unhealthy", Coverage::Lacking),
            ("a b", "a=initial", Coverage::Lacking),
            ("a b", "a=initial b=draining", Coverage::Lacking),
            ("a^", "a=initial", Coverage::Lacking),
            ("a?", "", Coverage::Lacking),
            ("", "a=initial", Coverage::Lacking),
        ] {
            let endpoint = |pod: &str| Endpoint {
                address: pod.trim_end_matches(['?', '^']).into(),
                ports: vec![if pod.ends_with('^') { 81 } else { 80 }],
                is_ready: !pod.ends_with('?'),
            };
            let listed = targets
                .split_whitespace()
                .filter_map(|target| target.split_once('='));
            let listed: Vec<Target> = listed
                .map(|(id, state)| Target::example(id, state))
                .collect();
            let endpoints = pods.split_whitespace().map(endpoint).collect();
            assert_eq!(
                Coverage::of(&Group::example("new", &[]), &listed, &endpoints),
                expected,
                "{pods}: {targets}"
            );
        }
    }
}
