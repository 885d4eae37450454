//! Finds arnhook annotations on objects or in fields where arnhook's webhooks do not read them.

use serde_json::Value;

use super::entry::Entry;
use crate::kinds::annotations::PREFIX;
use crate::kinds::certificates::annotations::{DOMAINS, TAGS};
use crate::text::Quoted;
use crate::verdict::Concern;

const GATEWAY_API: &str = "gateway.networking.k8s.io/";
const OF_GATEWAY: &str =
    "the LoadBalancerConfiguration that the Gateway's spec.infrastructure.parametersRef names";

/// Kinds on which certificate annotations do nothing: the `apiVersion` prefix, the kind, and where to put them instead.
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

/// Returns a report entry if `object` has misplaced arnhook annotations. `is_judged` says that the webhook handles this
/// kind, so annotations in the object's own metadata are not misplaced.
pub fn entry(object: &Value, is_judged: bool, new_entry: impl Fn() -> Entry) -> Option<Entry> {
    let warning = warning(object);
    let own = Some(&object["metadata"]["annotations"]).filter(|_| is_judged || warning.is_some());
    let elsewhere = find(object, own).map(|(path, key)| {
        format!(
            "check does not judge the annotation {} in {path}. It takes effect only if a controller copies it to a \
             Service or an Ingress, so check that object too.",
            Quoted(key)
        )
    });
    let mut entry = (warning.is_some() || elsewhere.is_some()).then(new_entry)?;
    warning
        .into_iter()
        .for_each(|warning| entry.warn(Concern::MisplacedAnnotation, warning));
    elsewhere
        .into_iter()
        .for_each(|why| entry.leave_unchecked(why));
    Some(entry)
}

/// Searches `value` for an arnhook annotation outside the map `own`. Returns the path of its map, and its key.
fn find<'a>(value: &'a Value, own: Option<&Value>) -> Option<(String, &'a str)> {
    let in_entry = |(name, inner): (&String, &'a Value)| {
        let is_annotations = (name == "annotations" || name.ends_with("Annotations"))
            && own.is_none_or(|own| !std::ptr::eq(own, inner));
        let mut keys = inner.as_object().into_iter().flat_map(|map| map.keys());
        match keys.find(|key| is_annotations && key.starts_with(PREFIX)) {
            Some(key) => Some((name.clone(), key.as_str())),
            None => find(inner, own).map(|(path, key)| (format!("{name}.{path}"), key)),
        }
    };
    match value {
        Value::Object(entries) => entries.iter().find_map(in_entry),
        Value::Array(items) => items.iter().find_map(|item| find(item, own)),
        _ => None,
    }
}

/// Returns a warning if certificate annotations are on a kind, such as Gateway, that keeps its certificates elsewhere.
fn warning(object: &Value) -> Option<String> {
    // Do not warn about an Istio Gateway, because Istio copies its annotations to a Service, where they take effect.
    if object["spec"]["gatewayClassName"]
        .as_str()
        .is_some_and(|class| class.starts_with("istio"))
    {
        return None;
    }
    let api_version = object["apiVersion"].as_str()?;
    let (_, _, right_object) = KINDS
        .into_iter()
        .find(|(start, kind, _)| api_version.starts_with(start) && object["kind"] == *kind)?;
    let annotations = object["metadata"]["annotations"].as_object()?;
    let key = [DOMAINS, TAGS]
        .into_iter()
        .find(|key| annotations.contains_key(*key))?;
    Some(format!(
        "annotation {key} does nothing here, as it belongs on {right_object}"
    ))
}
