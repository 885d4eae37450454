//! Whether a new group already takes a binding's traffic, so that the rebind is in no hurry.

use std::collections::BTreeSet;

use super::occupancy::canonical;
use crate::resources::target_group::{Group, Target};

/// One address in a Service's EndpointSlices.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub address: String,
    pub ports: Vec<i32>,
    pub is_ready: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// Until the rebind, a pod gets no traffic, or no health check can pass.
    Lacking,
    /// It holds every pod, but upstream would close the gate of one whose first checks have not ended.
    Unchecked,
    Checked,
}

impl Coverage {
    /// For an `ip` group. A pod that is not ready may or may not be a target, as its gate may be all that it waits for.
    pub fn of(group: &Group, targets: &[Target], endpoints: &BTreeSet<Endpoint>) -> Self {
        let is_ipv6 = group.ip_address_type.as_deref() == Some("ipv6");
        let mut held = Vec::new();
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
                Some(target) => held.push(target),
                None if endpoint.is_ready => return Self::Lacking,
                None => {}
            }
        }
        if held.is_empty() {
            Self::Lacking
        } else if held.into_iter().any(Target::is_initial) {
            Self::Unchecked
        } else {
            Self::Checked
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
            ("a b", "a=healthy b=healthy", Coverage::Checked),
            ("a b", "a=healthy b=initial", Coverage::Unchecked),
            (
                "a b",
                "a=healthy b=unhealthy gone=initial",
                Coverage::Checked,
            ),
            ("a b?", "a=initial", Coverage::Unchecked),
            ("a?", "a=initial", Coverage::Unchecked),
            ("a 2001:db8::1", "a=initial", Coverage::Unchecked),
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
