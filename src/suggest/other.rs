//! AWS identifiers in any document, in places where arnhook can prove no suggestion.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use crate::kinds::Kind;
use crate::kinds::binding::annotations::{ALLOW_FROM, NAME, TAGS};
use crate::kinds::binding::{ARN_FIELD, Binding, View};
use crate::kinds::certificates::annotations::DOMAINS;
use crate::kinds::view::to_json;
use crate::text::constant_regex;

/// An ARN that has an account, or the ID of something in a VPC.
static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(
        r"\b(?:arn:aws[a-z-]*:[a-z0-9-]+:[a-z0-9-]*:[0-9]{12}:[A-Za-z0-9_+=.@:/*-]+|(?:sg|subnet|vpc|eipalloc|pl|ipam-pool)-(?:[0-9a-f]{17}|[0-9a-f]{8})\b)",
    )
});

/// What the API server and kubectl add only repeats the rest.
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
    /// Its key's path, as in `spec.rules[0].host`.
    pub path: String,
    /// With commas between several.
    pub value: String,
    pub advice: Option<String>,
}

/// `kind` is the object's, if arnhook has rules for it. What those cover is left out.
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
            // In a stored binding, a webhook has most likely filled it in.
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
            // That of a classic web ACL is a bare UUID.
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
        "In the action, give the group's name as targetGroupName.".to_owned()
    } else if is_a(":targetgroup/") {
        format!("If it goes into a binding, give that the annotation {NAME} or {TAGS}.")
    } else if is_a(":acm:") {
        format!(
            "Give the object that it goes into the annotation {DOMAINS}. An Ingress must be networking.k8s.io/v1."
        )
    } else if starts("sg-") && key == "groupID" {
        format!("If it is the load balancer's, give the binding the annotation {ALLOW_FROM}.")
    } else if starts("sg-") {
        "For a load balancer, the controller also takes a security group's Name tag.".to_owned()
    } else if starts("subnet-") {
        "The controller also takes a subnet's Name tag, or finds subnets by their tags.".to_owned()
    } else if starts("vpc-") && key == "vpcID" {
        "Leave it out of a binding, and it is filled in from the group.".to_owned()
    } else if is_a(":wafv2:") {
        "Give the web ACL's name in the annotation alb.ingress.kubernetes.io/wafv2-acl-name."
            .to_owned()
    } else if is_a(":truststore/") {
        "The controller also takes the trust store's name.".to_owned()
    } else {
        return None;
    })
}
