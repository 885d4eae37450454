//! Our annotations on the kinds that only point at the one which takes the certificates.

use serde_json::Value;

use crate::kinds::certificates::{DOMAINS, TAGS};

const GATEWAY_API: &str = "gateway.networking.k8s.io/";
const OF_GATEWAY: &str =
    "the LoadBalancerConfiguration that the Gateway's spec.infrastructure.parametersRef names";

/// The start of an `apiVersion`, a kind, and where the annotations belong.
const KINDS: [(&str, &str, &str); 7] = [
    (GATEWAY_API, "Gateway", OF_GATEWAY),
    (GATEWAY_API, "ListenerSet", OF_GATEWAY),
    (GATEWAY_API, "HTTPRoute", OF_GATEWAY),
    (GATEWAY_API, "GRPCRoute", OF_GATEWAY),
    (GATEWAY_API, "TLSRoute", OF_GATEWAY),
    (
        GATEWAY_API,
        "GatewayClass",
        "the LoadBalancerConfiguration that spec.parametersRef names",
    ),
    (
        "networking.k8s.io/",
        "IngressClass",
        "the IngressClassParams that spec.parameters names",
    ),
];

/// The object's kind, and a warning. The webhook is never called for these, so only `check` can give it.
pub fn warning(object: &Value) -> Option<(&'static str, String)> {
    let api_version = object["apiVersion"].as_str()?;
    let (_, kind, place) = KINDS
        .into_iter()
        .find(|(start, kind, _)| api_version.starts_with(start) && object["kind"] == *kind)?;
    let annotations = object["metadata"]["annotations"].as_object()?;
    let key = [DOMAINS, TAGS]
        .into_iter()
        .find(|key| annotations.contains_key(*key))?;
    Some((
        kind,
        format!("annotation {key} does nothing here, as it belongs on {place}"),
    ))
}
