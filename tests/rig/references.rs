//! What the tests of certificates and security group rules share.

use serde_json::{Value, json};

use super::cluster::reference;
use super::{by_name, merged};

pub const DOMAINS: &str = "arnhook.dev/certificate-domains";
pub const CERTIFICATE_TAGS: &str = "arnhook.dev/certificate-tags";
pub const ALLOW_FROM: &str = "arnhook.dev/allow-from-load-balancer";
pub const REFRESH: &str = "arnhook.dev/refresh";
pub const FOLLOWED: &str = "arnhook.dev/followed";

pub const RETIRED: &str = "arnhook.dev/retired";

pub fn annotated(object: &Value, annotations: Value) -> Value {
    merged(object, json!({"metadata": {"annotations": annotations}}))
}

pub fn ingress(name: &str) -> Value {
    let spec = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}});
    merged(
        &reference("networking.k8s.io/v1", "Ingress", "default", name),
        json!({"spec": spec}),
    )
}

pub fn serving(ingress: &Value, hosts: &[&str]) -> Value {
    let rules: Vec<Value> = hosts.iter().map(|host| json!({"host": host})).collect();
    merged(ingress, json!({"spec": {"rules": rules}}))
}

/// Headless, as the test cluster has few addresses.
pub fn service(name: &str) -> Value {
    let spec = json!({"clusterIP": "None", "ports": [{"port": 443}]});
    merged(
        &reference("v1", "Service", "default", name),
        json!({"spec": spec}),
    )
}

pub fn by_domains(object: &Value, domains: &str) -> Value {
    annotated(object, json!({DOMAINS: domains}))
}

/// The annotation in which upstream reads the certificates of such an object.
pub fn certificate_field(object: &Value) -> &'static str {
    if object["kind"] == "Ingress" {
        "alb.ingress.kubernetes.io/certificate-arn"
    } else {
        "service.beta.kubernetes.io/aws-load-balancer-ssl-cert"
    }
}

/// The key under which `check -o json` lists such an object.
pub fn report_key(object: &Value) -> &'static str {
    match object["kind"].as_str().unwrap() {
        "Ingress" => "ingresses",
        "Service" => "services",
        _ => "bindings",
    }
}

pub fn certificates_of(object: &Value) -> &str {
    object["metadata"]["annotations"][certificate_field(object)]
        .as_str()
        .unwrap_or_default()
}

/// A binding on the group with its own name.
pub fn allowing(name: &str, ports: &str) -> Value {
    annotated(&by_name(name, name), json!({ALLOW_FROM: ports}))
}

/// `spec.networking` for one TCP port.
pub fn rule(security_groups: &[&str], port: u16) -> Value {
    let from: Vec<Value> = security_groups
        .iter()
        .map(|id| json!({"securityGroup": {"groupID": id}}))
        .collect();
    json!({"ingress": [{"from": from, "ports": [{"port": port, "protocol": "TCP"}]}]})
}

pub fn with_networking(binding: &Value, networking: &Value) -> Value {
    let mut binding = binding.clone();
    binding["spec"]["networking"] = networking.clone();
    binding
}
