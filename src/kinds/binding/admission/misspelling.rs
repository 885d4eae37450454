//! Finds a selector annotation that was misspelled, or was written as a label.

use crate::kinds::annotations::PREFIX;
use crate::kinds::binding::Binding;
use crate::kinds::binding::annotations::{KNOWN, NAME, OWN, TAGS};
use crate::kinds::unknown_annotations::{belongs_on, nearest, stem};
use crate::text::{Quoted, edit_distance};

/// Returns a hint for the user, if the binding has a label or a misspelled annotation that was meant as a selector.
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
