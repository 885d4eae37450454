//! Decides when to fill in a reference: a field that the controller reads, and that arnhook sets from an annotation.
//! Certificate ARNs and a binding's `spec.networking` both use the decision table in `docs/reference/references.md`.

mod stored;
pub mod unfilled;

pub use stored::{Finding, Reference, Wanted};

use crate::kinds::Origin;
use crate::kinds::annotations::{FOLLOWED, REFRESH};
use crate::kinds::view::Metadata;

/// The new or the stored version of an object, reduced to its metadata, what it asks for, and the field to fill in.
pub struct Side<'a, Q, V> {
    pub metadata: &'a Metadata<'a>,
    /// The certificates or the security group rule that the object's annotations ask for.
    pub query: Option<Q>,
    /// The value of the field that arnhook fills in, or `None` if the field is absent or empty.
    pub value: Option<V>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision<'a, Q, V> {
    /// arnhook does not manage the field on this object, and leaves it unchanged.
    Leave,
    /// The field keeps its stored value, without a lookup in AWS.
    Keep {
        put_back: Option<&'a V>,
        lost_its_annotation: bool,
    },
    LookUp(&'a Q, Given<'a, V>),
}

/// The value that a request already has in the field that arnhook is about to look up, and where that value came from.
#[derive(Debug, PartialEq, Eq)]
pub enum Given<'a, V> {
    Nothing,
    /// The value is in the request only because the update was merged into the stored object.
    CarriedOver(&'a V),
    /// The value came with a create, such as a restore from a backup or a rebind. The result of the lookup replaces it.
    OnCreate(&'a V),
    /// The user's manifest sets the value. The request is denied unless the lookup gives the same value.
    ByManifest(&'a V),
}

/// Decides whether to leave the field alone, keep its stored value, or look the value up in AWS.
/// `manifest_sets` returns whether the user's manifest sets the field, according to its field managers.
pub fn decision<'a, Q: PartialEq, V: PartialEq>(
    new: &'a Side<'_, Q, V>,
    stored: Option<&'a Side<'_, Q, V>>,
    origin: Origin,
    manifest_sets: impl FnOnce() -> bool,
) -> Decision<'a, Q, V> {
    let Some(stored) = stored else {
        let given = match &new.value {
            None => Given::Nothing,
            Some(value) if origin == Origin::Manifest => Given::ByManifest(value),
            Some(value) => Given::OnCreate(value),
        };
        return new
            .query
            .as_ref()
            .map_or(Decision::Leave, |query| Decision::LookUp(query, given));
    };
    if new.query.is_none() && stored.query.is_none() {
        return Decision::Leave;
    }
    let keep = |lost_its_annotation| Decision::Keep {
        put_back: stored.value.as_ref().filter(|_| new.value.is_none()),
        lost_its_annotation,
    };
    if stored.metadata.is_being_deleted() {
        return keep(false);
    }
    let is_changed = new.value.is_some() && new.value != stored.value;
    let given = || match &new.value {
        None => Given::Nothing,
        Some(value) if is_changed || manifest_sets() => Given::ByManifest(value),
        Some(value) => Given::CarriedOver(value),
    };
    let Some(query) = &new.query else {
        let is_literal = matches!(given(), Given::ByManifest(_));
        return if is_literal || stored.value.is_none() {
            Decision::Leave
        } else {
            keep(true)
        };
    };
    // Look the value up only if it is missing, something changed, or the update asks for a lookup. Other updates keep
    // the stored value, so that controllers can still write the object while arnhook is down.
    if is_changed
        || stored.value.is_none()
        || new.query != stored.query
        || asks_again(new.metadata, stored.metadata)
    {
        Decision::LookUp(query, given())
    } else {
        keep(false)
    }
}

/// Whether an update's lookup searches for the successor of the stored certificates or security groups, instead of
/// starting from scratch.
pub fn follows<Q, V: PartialEq>(new: &Side<'_, Q, V>, stored: &Side<'_, Q, V>) -> bool {
    (new.value.is_none() || new.value == stored.value)
        && !is_new(REFRESH, new.metadata, stored.metadata)
}

/// Whether an update changes `arnhook.dev/refresh` or `arnhook.dev/followed`, which forces a lookup in AWS.
pub fn asks_again(new: &Metadata<'_>, stored: &Metadata<'_>) -> bool {
    [REFRESH, FOLLOWED]
        .iter()
        .any(|key| is_new(key, new, stored))
}

fn is_new(key: &str, new: &Metadata<'_>, stored: &Metadata<'_>) -> bool {
    let value = new.annotation(key).filter(|value| !value.is_empty());
    value.is_some() && value != stored.annotation(key)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::view::{Field, to_json};

    /// Each side is a query, a value, and a refresh key or `deleting`; `-` is none.
    fn step_of(new: &str, stored: Option<&str>, manifest_sets: bool) -> String {
        let json = |side: &str| match side.split(' ').nth(2) {
            Some("deleting") => to_json(&json!({"deletionTimestamp": "2026-01-01T00:00:00Z"})),
            key => to_json(&json!({"annotations": {REFRESH: key}})),
        };
        let jsons = [json(new), json(stored.unwrap_or_default())];
        let metadata = jsons
            .each_ref()
            .map(|json| Field::<Metadata<'_>>::read(json).or_default());
        let side = |text: &str, place: usize| {
            let word = |index| {
                text.split(' ')
                    .nth(index)
                    .filter(|word| *word != "-")
                    .map(|word| word.parse::<u8>().unwrap())
            };
            Side {
                metadata: &metadata[place],
                query: word(0),
                value: word(1),
            }
        };
        let new = side(new, 0);
        let stored = stored.map(|stored| side(stored, 1));
        match decision(&new, stored.as_ref(), Origin::ApiServer, || manifest_sets) {
            Decision::Leave => "leave".into(),
            Decision::LookUp(_, given) => format!("{given:?}"),
            Decision::Keep {
                put_back,
                lost_its_annotation,
            } => {
                let verb = if put_back.is_some() {
                    "put back"
                } else {
                    "keep"
                };
                format!("{verb}{}", if lost_its_annotation { ", warn" } else { "" })
            }
        }
    }

    #[test]
    fn the_first_row_of_the_table_that_fits_decides() {
        for (stored, new, manifest_sets, expected) in [
            (None, "- 7", true, "leave"),
            (Some("- 7"), "- -", false, "leave"),
            (Some("1 7 deleting"), "2 -", false, "put back"),
            (Some("1 7 deleting"), "2 8", true, "keep"),
            (Some("1 7"), "- 8", true, "leave"),
            (Some("1 7"), "- 7", true, "leave"),
            (Some("1 7"), "- 7", false, "keep, warn"),
            (Some("1 7"), "- -", false, "put back, warn"),
            (None, "1 7", true, "OnCreate(7)"),
            (Some("- 7"), "1 7", true, "ByManifest(7)"),
            (Some("1 7"), "1 8", true, "ByManifest(8)"),
            (None, "1 -", false, "Nothing"),
            (Some("1 -"), "1 -", false, "Nothing"),
            (Some("- 7"), "1 -", false, "Nothing"),
            (Some("1 7"), "2 7", false, "CarriedOver(7)"),
            (Some("1 7 a"), "1 7 b", false, "CarriedOver(7)"),
            (Some("1 7 a"), "1 7 a", true, "keep"),
            (Some("1 7 a"), "1 -", false, "put back"),
        ] {
            assert_eq!(
                step_of(new, stored, manifest_sets),
                expected,
                "{stored:?} to {new}"
            );
        }
    }
}
