//! Compares two versions of a binding on the `spec` fields that arnhook never fills in.

use super::{ARN_FIELD, Binding, Inferred, annotations, networking};
use crate::kinds::view::Entries;

impl Binding<'_> {
    /// Whether the fields of `spec` that arnhook never fills in are the same as in the stored `other`.
    pub fn has_same_own_fields(&self, other: &Self) -> bool {
        let puts_networking_back = networking::side(self).value.is_none()
            && other.metadata.annotation(annotations::ALLOW_FROM).is_some();
        let is_filled_in = |key: &str| {
            key == ARN_FIELD
                || (key == "networking" && puts_networking_back)
                || Inferred::ALL.iter().any(|field| field.field() == key)
        };
        let specs = [self, other].map(|binding| {
            binding
                .view
                .spec_json
                .map(Entries::read)
                .unwrap_or_default()
        });
        let [ours, theirs] = specs.each_ref().map(|spec| {
            spec.sorted()
                .into_iter()
                .filter(|(key, _)| !is_filled_in(key))
        });
        // Comparing the JSON text is enough, because the API server writes both specs in one canonical form.
        ours.eq(theirs)
    }
}
