//! What the API server and the webhook would say to each object.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use tokio::time::Instant;

use super::report::{Entry, Grade};
use crate::admission;
use crate::aws::Aws;
use crate::binding::{Binding, Flavor, type_name};
use crate::decide::Request;
use crate::decide::service::{self, Stage};
use crate::policy::Policy;
use crate::text::Quoted;

pub struct Judge {
    pub aws: Aws,
    pub policy: Option<Policy>,
    pub deadline: Instant,
}

impl Judge {
    /// The entry filled in, and the object as the webhook would patch it.
    pub async fn binding(
        self: Arc<Self>,
        flavor: Flavor,
        mut object: Value,
        mut entry: Entry,
    ) -> (Entry, Option<Value>) {
        if let Some(refusal) = refusal_of_name(&object).or_else(|| refusal_of_metadata(&object)) {
            entry.deny("invalid", refusal);
            return (entry, None);
        }
        // The API server reads an annotation with no value as an empty one.
        let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
        annotations
            .into_iter()
            .flatten()
            .filter(|(_, value)| value.is_null())
            .for_each(|(_, value)| *value = "".into());
        entry.is_shareable = object["spec"]["multiClusterTargetGroup"] == true;
        let namespace = entry.namespace.clone();
        let mutated = admission::mutate(&self.aws, &self.request(flavor, &object, &namespace), self.deadline).await;
        entry.note(&mutated);
        if entry.result != Grade::Pass {
            return (entry, None);
        }
        let patch = mutated.patch();
        if let Some(Err(error)) = patch.as_ref().map(|patch| json_patch::patch(&mut object, patch)) {
            entry.deny("invalid", error.to_string());
            return (entry, None);
        }
        entry.note(&admission::validate(&self.aws, &self.request(flavor, &object, &namespace), self.deadline).await);
        (entry, patch.map(|_| object))
    }

    fn request<'a>(&'a self, flavor: Flavor, object: &'a Value, namespace: &'a str) -> Request<'a> {
        let binding = Binding::read(flavor, object);
        // We cannot know whether the cluster rebinds. Taking it that it does gives the stricter verdict.
        Request { binding, stored: None, namespace, user: "", policy: self.policy.as_ref(), rebinding: true }
    }
}

/// An entry for a Service, if there is anything to say about its load balancer's name.
pub fn service(object: &Value, mut entry: Entry, classes: &[String]) -> Option<Entry> {
    let asks_for_name = service::ANNOTATIONS.iter().any(|key| !object["metadata"]["annotations"][key].is_null());
    match refusal_of_metadata(object).filter(|_| asks_for_name) {
        Some(refusal) => entry.deny("invalid", refusal),
        None => entry.note(&service::review(object, Stage::Manifest, classes)),
    }
    (entry.result != Grade::Pass || !entry.warnings.is_empty()).then_some(entry)
}

fn refusal_of_name(object: &Value) -> Option<String> {
    const MAX_LENGTH: usize = 253;
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    let is_fine = match object["metadata"]["name"].as_str() {
        Some(name) => name.len() <= MAX_LENGTH && name.split('.').all(is_label),
        None => object["metadata"]["generateName"].is_string(),
    };
    let rule = "metadata.name must be a string of lower-case letters, digits, hyphens and dots";
    (!is_fine).then(|| format!("the API server would refuse it: {rule}."))
}

/// The API server refuses these before any webhook sees the object.
fn refusal_of_metadata(object: &Value) -> Option<String> {
    ["annotations", "labels"].into_iter().find_map(|map| match &object["metadata"][map] {
        Value::Null => None,
        Value::Object(entries) => {
            entries.iter().find(|(_, value)| !value.is_string() && !value.is_null()).map(|(key, value)| {
                format!(
                    "the API server would refuse it: the value of {} in metadata.{map} must be a string, but it is {}. \
                 Put it in quotes.",
                    Quoted(key),
                    type_name(value)
                )
            })
        }
        other => Some(format!(
            "the API server would refuse it: metadata.{map} must be a mapping, but it is {}.",
            type_name(other)
        )),
    })
}

/// Upstream allows two bindings on one group only if all of them say that it is shared.
pub fn refuse_double_claims(entries: &mut [Entry]) {
    let mut claims: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (index, entry) in entries.iter().enumerate() {
        if let Some(arn) = entry.arn.clone().filter(|_| entry.result == Grade::Pass) {
            claims.entry(arn).or_default().push(index);
        }
    }
    for (arn, claimants) in claims {
        let names: Vec<String> = claimants.iter().map(|&index| entries[index].qualified_name()).collect();
        if names.iter().collect::<HashSet<_>>().len() < 2 || claimants.iter().all(|&index| entries[index].is_shareable)
        {
            continue;
        }
        for (&index, own) in claimants.iter().zip(&names) {
            let other = names.iter().find(|name| *name != own).unwrap_or(own);
            let message = format!(
                "binding {} claims the same target group, {arn}, and the controller admits only one. Give each its own \
                 group, or set spec.multiClusterTargetGroup: true on all of them.",
                Quoted(other)
            );
            entries[index].deny("duplicate", message);
        }
    }
}
