//! The kinds without which the real controller leaves Gateways alone.

use std::path::Path;

use serde_json::{Value, json};

use crate::rig::kubernetes::cluster::{Cluster, crd_path};
use crate::rig::merged;

const GATEWAY_API: &str = "gateway.networking.k8s.io";

/// The real ones if `GATEWAY_CRDS` names a folder with them. Else schemas that take anything.
pub fn install(cluster: &Cluster) {
    if let Some(folder) = std::env::var_os("GATEWAY_CRDS") {
        return cluster.install_crd(Path::new(&folder));
    }
    cluster.install_crd(&crd_path("loadbalancerconfigurations-v3.5.0.yaml"));
    let crds = [
        (GATEWAY_API, "GatewayClass", "gatewayclasses"),
        (GATEWAY_API, "Gateway", "gateways"),
        (GATEWAY_API, "HTTPRoute", "httproutes"),
        (GATEWAY_API, "GRPCRoute", "grpcroutes"),
        (GATEWAY_API, "ReferenceGrant", "referencegrants"),
        (
            "gateway.k8s.aws",
            "TargetGroupConfiguration",
            "targetgroupconfigurations",
        ),
        (
            "gateway.k8s.aws",
            "ListenerRuleConfiguration",
            "listenerruleconfigurations",
        ),
    ];
    let list = json!({"apiVersion": "v1", "kind": "List", "items": crds.map(open_crd)});
    cluster.install_crd(&cluster.write("gateway-crds.json", &list.to_string()));
}

fn open_crd((group, kind, plural): (&str, &str, &str)) -> Value {
    // The controller only fills in a class's condition if it is there.
    let pending = json!({"type": "Accepted", "status": "Unknown", "reason": "Pending", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    let mut schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    if kind == "GatewayClass" {
        schema["properties"]["status"] =
            merged(&schema, json!({"default": {"conditions": [pending]}}));
    }
    let version = |name: &str| {
        json!({
            "name": name, "served": true, "storage": name == "v1", "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": schema},
        })
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
        "spec": {
            "group": group, "names": {"kind": kind, "plural": plural},
            "scope": if kind == "GatewayClass" { "Cluster" } else { "Namespaced" },
            "versions": [version("v1"), version("v1beta1")],
        },
    })
}
