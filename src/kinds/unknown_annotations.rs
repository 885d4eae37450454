//! Warnings about `arnhook.dev/` annotations that are misspelled or on the wrong kind.

use super::annotations::PREFIX;
use super::view::Metadata;
use super::{binding, certificates, one_of_each_name};
use crate::text::{Quoted, edit_distance};
use crate::verdict::{Concern, Verdict};

/// The most unknown annotations to warn about. The API server returns only 4,096 characters of warnings in total.
const MAX_UNKNOWN_ANNOTATIONS: usize = 5;

/// Warns about `arnhook.dev/` annotations that this kind does not take.
/// `known` lists the annotations that users write on this kind, and `own` the annotations that arnhook writes.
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

/// Returns a phrase that names the kinds on which the annotation `key` works, or `None` if arnhook does not know it.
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
    // Prefer a known annotation that ends with the key, because edit distance alone would suggest "rebind" for "name"
    // and for "tags".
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

/// Returns an annotation key's letters and digits in lower case, without its prefix.
/// This makes `example.com/targetGroupName` compare equal to `arnhook.dev/target-group-name`.
pub fn stem(key: &str) -> String {
    let name = key.rsplit('/').next().unwrap_or(key);
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}
