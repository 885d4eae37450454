//! Our annotations, and misspellings of them.

use super::Binding;
use crate::text::{Quoted, edit_distance};

pub const PREFIX: &str = "arnhook.dev/";
pub const NAME: &str = "arnhook.dev/target-group-name";
pub const TAGS: &str = "arnhook.dev/target-group-tags";
pub const REBIND: &str = "arnhook.dev/rebind";
/// Those that users write.
const KNOWN: [&str; 3] = [NAME, TAGS, REBIND];
/// The one that the webhook writes; see [`super::Retarget`].
pub const RETARGET: &str = "arnhook.dev/retarget";

/// Each unknown annotation under our prefix, with the known one nearest to it.
pub fn unknown<'a>(binding: &Binding<'a>) -> impl Iterator<Item = (&'a str, &'static str)> {
    let ours = binding
        .metadata
        .annotation_keys()
        .filter(|key| key.starts_with(PREFIX));
    ours.filter(|key| !KNOWN.contains(key) && *key != RETARGET)
        .map(|key| (key, nearest(key)))
}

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
        .find(|key| *key != RETARGET && resembles_selector(key))?;
    Some(format!(
        "The annotation {} looks like a misspelling of {}.",
        Quoted(key),
        nearest(key)
    ))
}

fn resembles_selector(key: &str) -> bool {
    let meant = nearest(key);
    meant != REBIND
        && key != meant
        && (key.starts_with(PREFIX) || edit_distance(&stem(key), &stem(meant)) <= 2)
}

fn nearest(key: &str) -> &'static str {
    let key = stem(key);
    // "name" and "tags" alone are fewer edits from "rebind" than from what they abbreviate.
    let distance = |known: &&str| {
        let known = stem(known);
        if known.ends_with(&key) {
            0
        } else {
            edit_distance(&key, &known)
        }
    };
    KNOWN.into_iter().min_by_key(distance).unwrap_or(NAME)
}

/// The letters after the prefix, so that `example.com/targetGroupName` compares equal to ours.
fn stem(key: &str) -> String {
    let name = key.rsplit('/').next().unwrap_or(key);
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}
