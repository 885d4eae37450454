//! What the tests of certificates and security group rules share.

use serde_json::{Value, json};

use crate::rig::arnhook::Arnhook;
use crate::rig::kubernetes::cluster::reference;
use crate::rig::{ACCOUNT, by_name, merged, until};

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

pub fn class_params(name: &str) -> Value {
    let object = reference("elbv2.k8s.aws/v1beta1", "IngressClassParams", "", name);
    merged(&object, json!({"spec": {"scheme": "internal"}}))
}

pub fn auto_mode_class_params(name: &str) -> Value {
    merged(
        &class_params(name),
        json!({"apiVersion": "eks.amazonaws.com/v1"}),
    )
}

/// A LoadBalancerConfiguration with one listener that takes a certificate, and one that does not.
pub fn configuration(name: &str) -> Value {
    let object = reference(
        "gateway.k8s.aws/v1",
        "LoadBalancerConfiguration",
        "default",
        name,
    );
    with_listeners(
        &object,
        json!([{"protocolPort": "HTTPS:443"}, {"protocolPort": "HTTP:80"}]),
    )
}

pub fn with_listeners(configuration: &Value, listeners: Value) -> Value {
    merged(
        configuration,
        json!({"spec": {"listenerConfigurations": listeners}}),
    )
}

pub const CUSTOM_KINDS: [fn(&str) -> Value; 3] =
    [class_params, auto_mode_class_params, configuration];

/// The key of the spec in which an IngressClassParams has its certificates.
pub fn list_key(class_params: &Value) -> &'static str {
    if class_params["apiVersion"] == "eks.amazonaws.com/v1" {
        "certificateARNs"
    } else {
        "certificateArn"
    }
}

/// The object with a pasted ARN.
pub fn holding(object: &Value, arn: &str) -> Value {
    match object["kind"].as_str().unwrap() {
        "IngressClassParams" => merged(object, json!({"spec": {list_key(object): [arn]}})),
        "LoadBalancerConfiguration" => {
            let mut object = object.clone();
            object["spec"]["listenerConfigurations"][0]["defaultCertificate"] = arn.into();
            object
        }
        _ => annotated(object, json!({certificate_field(object): arn})),
    }
}

pub fn by_domains(object: &Value, domains: &str) -> Value {
    annotated(object, json!({DOMAINS: domains}))
}

/// The annotation in which the controller reads the certificates of such an object.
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
        "IngressClassParams" => "ingressclassparams",
        "LoadBalancerConfiguration" => "loadbalancerconfigurations",
        _ => "bindings",
    }
}

/// Of a list, only the first.
pub fn certificates_of(object: &Value) -> &str {
    let value = match object["kind"].as_str() {
        Some("IngressClassParams") => &object["spec"][list_key(object)][0],
        Some("LoadBalancerConfiguration") => {
            &object["spec"]["listenerConfigurations"][0]["defaultCertificate"]
        }
        _ => &object["metadata"]["annotations"][certificate_field(object)],
    };
    value.as_str().unwrap_or_default()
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

/// Adds the ARN of something that is gone, as a backup has it. The lookup wins, and reuses no recent read.
pub fn afresh(object: &Value) -> Value {
    let gone = format!("arn:aws:elasticloadbalancing:eu-north-1:{ACCOUNT}:targetgroup/gone/00");
    match object["kind"].as_str() {
        Some("TargetGroupBinding") => merged(object, json!({"spec": {"targetGroupARN": gone}})),
        _ => holding(
            object,
            &format!("arn:aws:acm:eu-north-1:{ACCOUNT}:certificate/gone"),
        ),
    }
}

#[track_caller]
pub fn count_becomes(replica: &Arnhook, labels: &[&str], count: f64) {
    until(&format!("{count} are {labels:?}"), || {
        replica.metric("arnhook_references", labels) == count
    });
}
