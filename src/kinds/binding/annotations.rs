//! Our annotations on a binding, and misspellings of them.

use super::Binding;
use crate::kinds::annotations::{FOLLOWED, PREFIX, REFRESH, belongs_on, nearest, stem};
use crate::text::{Quoted, edit_distance};

pub const NAME: &str = "arnhook.dev/target-group-name";
pub const TAGS: &str = "arnhook.dev/target-group-tags";
pub const REBIND: &str = "arnhook.dev/rebind";
/// A request for one rebind, to the group with this ARN.
pub const REBIND_TO: &str = "arnhook.dev/rebind-to";
pub const ALLOW_FROM: &str = "arnhook.dev/allow-from-load-balancer";
/// The webhook writes this one; see [`super::Retarget`].
pub const RETARGET: &str = "arnhook.dev/retarget";

/// The watcher writes this one, once the selector has matched a group that holds only others' targets.
pub const CONTESTED: &str = "arnhook.dev/contested";

/// Upstream's note of the targets that it has registered.
pub const CHECKPOINT: [&str; 2] = [
    "elbv2.k8s.aws/checkpoint",
    "elbv2.k8s.aws/checkpoint-timestamp",
];

/// Those that users write, and those that arnhook does.
pub const KNOWN: [&str; 6] = [NAME, TAGS, REBIND, REBIND_TO, ALLOW_FROM, REFRESH];
pub const OWN: [&str; 3] = [RETARGET, CONTESTED, FOLLOWED];

/// A sentence on what looks like an attempt at a selector, if the binding has one.
pub fn misspelling(binding: &Binding<'_>) -> Option<String> {
    if let Some(key) = binding
        .metadata
        .label_keys()
        .find(|key| [NAME, TAGS].contains(key))
    {
        return Some(format!(
            "{key} is set as a label; it must be an annotation."
        ));
    }
    let key = binding
        .metadata
        .annotation_keys()
        .find(|key| !OWN.contains(key) && belongs_on(key).is_none() && resembles_selector(key))?;
    Some(format!(
        "The annotation {} looks like a misspelling of {}.",
        Quoted(key),
        nearest(key, &KNOWN)
    ))
}

fn resembles_selector(key: &str) -> bool {
    let meant = nearest(key, &KNOWN);
    [NAME, TAGS].contains(&meant)
        && key != meant
        && (key.starts_with(PREFIX) || edit_distance(&stem(key), &stem(meant)) <= 2)
}
