//! Finds invalid names, labels and annotations, for which the API server would refuse an object.

use serde_json::Value;

use crate::kinds::view::{to_json, type_name};
use crate::text::Quoted;

pub fn refusal_of_name(object: &Value) -> Option<String> {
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
    (!is_fine).then(|| format!("the API server would refuse this object: {rule}."))
}

pub fn refusal_of_metadata(object: &Value) -> Option<String> {
    ["annotations", "labels"].into_iter().find_map(|map| match &object["metadata"][map] {
        Value::Null => None,
        Value::Object(entries) => {
            entries.iter().find(|(_, value)| !value.is_string() && !value.is_null()).map(|(key, value)| {
                format!(
                    "the API server would refuse this object: the value of {} in metadata.{map} must be a string, but it is {}. \
                 Put it in quotes.",
                    Quoted(key),
                    type_name(&to_json(value))
                )
            })
        }
        other => Some(format!(
            "the API server would refuse this object: metadata.{map} must be a mapping, but it is {}.",
            type_name(&to_json(other))
        )),
    })
}
