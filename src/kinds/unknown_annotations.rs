//! Warnings about `arnhook.dev/` annotations that are misspelled or on the wrong kind.

use super::annotations::PREFIX;
use super::view::Metadata;
use super::{binding, certificates, one_of_each_name};
use crate::text::{Quoted, edit_distance};
use crate::verdict::{Concern, Verdict};

/// The API server passes on 4,096 characters of warnings in all.
const MAX_UNKNOWN_ANNOTATIONS: usize = 5;

/// `known` are those that users write on this kind, and `own` those that arnhook does.
pub fn warn_of_unknown(
    metadata: &Metadata<'_>,
    known: &[&'static str],
    own: &[&str],
    verdict: &mut Verdict,
) {
    let is_unknown =
        |key: &&str| key.starts_with(PREFIX) && !known.contains(key) && !own.contains(key);
    for key in metadata
        .annotation_keys()
        .filter(is_unknown)
        .take(MAX_UNKNOWN_ANNOTATIONS)
    {
        if let Some(kinds) = belongs_on(key) {
            verdict.warn(
                Concern::MisplacedAnnotation,
                &format!("annotation {key} does nothing here, as it belongs on {kinds}"),
            );
            continue;
        }
        verdict.warn(
            Concern::UnknownAnnotation,
            &format!(
                "unknown annotation {}; the nearest known one is {}",
                Quoted(key),
                nearest(key, known)
            ),
        );
    }
}

/// The kinds that take `key`, in words, if it is one of ours.
pub fn belongs_on(key: &str) -> Option<String> {
    if [certificates::DOMAINS, certificates::TAGS].contains(&key) {
        let names = Vec::from_iter(one_of_each_name().into_iter().map(|kind| kind.name));
        Some(format!("the kind {}", names.join(" or ")))
    } else {
        binding::annotations::KNOWN
            .contains(&key)
            .then(|| format!("the kind {}", binding::KIND))
    }
}

pub fn nearest(key: &str, known: &[&'static str]) -> &'static str {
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
    known
        .iter()
        .copied()
        .min_by_key(distance)
        .unwrap_or_default()
}

/// The letters after the prefix, so that `example.com/targetGroupName` compares equal to ours.
pub fn stem(key: &str) -> String {
    let name = key.rsplit('/').next().unwrap_or(key);
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}
