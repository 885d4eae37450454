//! What the API server and the webhook would say to each object.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::{Map, Value};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::report::{Entry, Grade};
use crate::admission;
use crate::aws::{Aws, NoRegion, RateLimit};
use crate::kinds::annotations::PREFIX;
use crate::kinds::service::load_balancer_name;
use crate::kinds::view::{to_json, type_name};
use crate::kinds::{Kind, Phase, Request, Settings};
use crate::policy::Policy;
use crate::resources::Facts;
use crate::text::Quoted;
use crate::verdict::Verdict;

pub struct Judge {
    /// Loaded by the first object that needs it.
    pub aws: OnceCell<Aws>,
    pub rate_limit: RateLimit,
    pub policy: Option<Policy>,
    pub settings: Settings,
    pub deadline: Instant,
}

/// Whether the registration would send us such an object.
pub fn concerns_us(kind: Kind, object: &Value) -> bool {
    let mut keys = object["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys);
    let is_ours = |key: &String| {
        key.starts_with(PREFIX)
            || (kind == Kind::Service && load_balancer_name::ANNOTATIONS.contains(&key.as_str()))
    };
    matches!(kind, Kind::Binding(_)) || keys.any(is_ours)
}

impl Judge {
    /// The entry filled in, and the object as the webhook would patch it.
    pub async fn object(
        self: Arc<Self>,
        kind: Kind,
        mut object: Value,
        mut entry: Entry,
    ) -> Result<(Entry, Option<Value>), NoRegion> {
        let bad_name = refusal_of_name(&object).filter(|_| matches!(kind, Kind::Binding(_)));
        if let Some(refusal) = bad_name.or_else(|| refusal_of_metadata(&object)) {
            entry.deny("invalid", refusal);
            return Ok((entry, None));
        }
        // The API server reads an annotation with no value as an empty one.
        let annotations = object
            .pointer_mut("/metadata/annotations")
            .and_then(Value::as_object_mut);
        annotations
            .into_iter()
            .flatten()
            .filter(|(_, value)| value.is_null())
            .for_each(|(_, value)| *value = "".into());
        entry.is_shareable = object["spec"]["multiClusterTargetGroup"] == true;
        let namespace = entry.namespace.clone();
        let mutated = self
            .decide(kind, Phase::Mutate, &object, &namespace)
            .await?;
        entry.note(&mutated);
        if entry.result != Grade::Pass {
            return Ok((entry, None));
        }
        let patch = mutated.patch();
        if let Some(Err(error)) = patch
            .as_ref()
            .map(|patch| json_patch::patch(&mut object, patch))
        {
            entry.deny("invalid", error.to_string());
            return Ok((entry, None));
        }
        entry.note(
            &self
                .decide(kind, Phase::Validate, &object, &namespace)
                .await?,
        );
        Ok((entry, patch.map(|_| object)))
    }

    async fn decide(
        &self,
        kind: Kind,
        phase: Phase,
        object: &Value,
        namespace: &str,
    ) -> Result<Verdict, NoRegion> {
        let (object, policy) = (&to_json(object), self.policy.as_ref());
        let request = Request {
            object,
            stored: None,
            namespace,
            user: "",
            policy,
            settings: &self.settings,
        };
        if let Ok(verdict) = kind.judge(phase, &request, &mut Facts::default()) {
            return Ok(verdict);
        }
        let aws = self
            .aws
            .get_or_try_init(|| Aws::load(self.rate_limit, Arc::default()))
            .await?;
        Ok(admission::decide(aws, kind, phase, &request, self.deadline).await)
    }
}

fn refusal_of_name(object: &Value) -> Option<String> {
    const MAX_LENGTH: usize = 253;
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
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
                    type_name(&to_json(value))
                )
            })
        }
        other => Some(format!(
            "the API server would refuse it: metadata.{map} must be a mapping, but it is {}.",
            type_name(&to_json(other))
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
        let names: Vec<String> = claimants
            .iter()
            .map(|&index| entries[index].qualified_name())
            .collect();
        if names.iter().collect::<HashSet<_>>().len() < 2
            || claimants.iter().all(|&index| entries[index].is_shareable)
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
