//! Finds AWS identifiers in any YAML or JSON document, in fields for which arnhook cannot verify a suggestion.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use crate::kinds::Kind;
use crate::kinds::binding::annotations::{ALLOW_FROM, NAME, TAGS};
use crate::kinds::binding::{ARN_FIELD, Binding, View};
use crate::kinds::certificates::annotations::DOMAINS;
use crate::kinds::view::to_json;
use crate::text::constant_regex;

/// Matches an ARN that has an account ID, or the ID of a VPC resource such as a subnet or a security group.
static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(
        r"\b(?:arn:aws[a-z-]*:[a-z0-9-]+:[a-z0-9-]*:[0-9]{12}:[A-Za-z0-9_+=.@:/*-]+|(?:sg|subnet|vpc|eipalloc|pl|ipam-pool)-(?:[0-9a-f]{17}|[0-9a-f]{8})\b)",
    )
});

/// The fields that the search for identifiers skips. The API server and kubectl add them, and they repeat other fields.
const NOT_WRITTEN: [&[&str]; 3] = [
    &["status"],
    &["metadata", "managedFields"],
    &[
        "metadata",
        "annotations",
        "kubectl.kubernetes.io/last-applied-configuration",
    ],
];

pub struct Other {
    /// The path of the field that holds the identifier, such as `spec.rules[0].host`.
    pub path: String,
    /// The AWS identifiers in the field, separated by commas.
    pub value: String,
    pub advice: Option<String>,
}

/// Returns the AWS identifiers in `object`, except in the fields that arnhook can fill in.
/// `kind` is the object's kind, if arnhook has admission rules for it.
pub fn others(kind: Option<Kind>, object: &Value) -> Vec<Other> {
    let mut object = object.clone();
    let mut left_out: Vec<&[&str]> = Vec::new();
    if object["kind"].is_string() {
        left_out.extend(NOT_WRITTEN);
    }
    match kind {
        Some(Kind::WithCertificates(kind)) => kind.field.remove_from(&mut object),
        Some(Kind::Binding(api)) => {
            let json = to_json(&object);
            let view = View::read(&json);
            let binding = Binding::read(api, &view);
            if binding.is_controller_made() {
                return Vec::new();
            }
            left_out.extend([&["spec", ARN_FIELD][..], &["spec", "networking"]]);
            // Skip `spec.vpcID` in a stored binding, because a webhook has most likely filled it in.
            left_out.extend(binding.metadata.uid.get().map(|_| &["spec", "vpcID"][..]));
        }
        None => {}
    }
    let mut found = Vec::new();
    search(
        &object,
        &mut Vec::new(),
        &mut String::new(),
        &left_out,
        &mut found,
    );
    found
}

fn search<'a>(
    value: &'a Value,
    keys: &mut Vec<&'a str>,
    path: &mut String,
    left_out: &[&[&str]],
    found: &mut Vec<Other>,
) {
    let length = path.len();
    match value {
        _ if left_out.contains(&keys.as_slice()) => {}
        Value::Object(entries) => {
            for (key, value) in entries {
                path.extend([
                    if length == 0 { "" } else { "." },
                    &crate::text::shorten(key, 320),
                ]);
                keys.push(key);
                search(value, keys, path, left_out, found);
                keys.pop();
                path.truncate(length);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                path.push_str(&format!("[{index}]"));
                search(item, keys, path, left_out, found);
                path.truncate(length);
            }
        }
        Value::String(text) => {
            let key = keys.last().copied().unwrap_or_default();
            let matches = IDENTIFIER
                .find_iter(text.as_bytes())
                .filter_map(|found| text.get(found.range()));
            let mut identifiers = Vec::from_iter(matches);
            // The ID of a WAF Classic web ACL is a bare UUID, so only the annotation key identifies it.
            if identifiers.is_empty()
                && !text.is_empty()
                && text != "none"
                && (key.ends_with("/waf-acl-id") || key.ends_with("/web-acl-id"))
            {
                identifiers.push(text);
            }
            found.extend(identifiers.first().map(|first| Other {
                path: path.clone(),
                value: identifiers.join(","),
                advice: advice(key, first),
            }));
        }
        _ => {}
    }
}

fn advice(key: &str, identifier: &str) -> Option<String> {
    let is_a = |part: &str| identifier.contains(part);
    let starts = |prefix: &str| identifier.starts_with(prefix);
    Some(if is_a(":targetgroup/") && key.contains("/actions.") {
        "In the action, give the target group's name as targetGroupName.".to_owned()
    } else if is_a(":targetgroup/") {
        format!(
            "If this ARN ends up in a TargetGroupBinding, give the binding the annotation {NAME} or {TAGS}."
        )
    } else if is_a(":acm:") {
        format!(
            "Add the annotation {DOMAINS} to the object that uses this certificate. An Ingress must be networking.k8s.io/v1."
        )
    } else if starts("sg-") && key == "groupID" {
        format!(
            "If this is the load balancer's security group, give the binding the annotation {ALLOW_FROM}."
        )
    } else if starts("sg-") {
        "For a load balancer, give the security group's Name tag instead of its ID.".to_owned()
    } else if starts("subnet-") {
        "Give the subnet's Name tag instead of its ID, or let the controller find subnets by their tags.".to_owned()
    } else if starts("vpc-") && key == "vpcID" {
        "Leave vpcID out of a binding. It is filled in from the target group.".to_owned()
    } else if is_a(":wafv2:") {
        "Give the web ACL's name in the annotation alb.ingress.kubernetes.io/wafv2-acl-name."
            .to_owned()
    } else if is_a(":truststore/") {
        "Give the trust store's name instead of its ARN.".to_owned()
    } else {
        return None;
    })
}
