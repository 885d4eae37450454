//! The fields of a Kubernetes object's `metadata` that arnhook reads.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Entries, Field, List, MAX_ENTRIES, MAX_ITEMS};
use crate::verdict::{Cause, Denial};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The field manager name of Terraform's `kubernetes_manifest` resource. Each Terraform update sends back the values
/// that webhooks filled in, so Terraform becomes their owner although the user never wrote them.
const TERRAFORM: &str = "Terraform";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Metadata<'a> {
    pub name: Field<'a, String>,
    pub namespace: Field<'a, String>,
    pub uid: Field<'a, String>,
    deletion_timestamp: Field<'a, IgnoredAny>,
    finalizers: List<'a, String>,
    labels: Field<'a, Entries<'a>>,
    annotations: Field<'a, Entries<'a, String>>,
    managed_fields: List<'a, Manager<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Manager<'a> {
    manager: Field<'a, String>,
    fields_v1: Option<&'a RawValue>,
}

impl<'a> Metadata<'a> {
    pub fn is_being_deleted(&self) -> bool {
        self.deletion_timestamp.json().is_some()
    }

    /// Denies an object with more metadata entries than arnhook reads, as the unread entries could change the decision.
    /// An object that is being deleted is exempt, so that its deletion can finish.
    pub fn check_limits(&self) -> Result<(), Denial> {
        let parts = [
            (
                self.annotations.get().is_some_and(Entries::is_too_long),
                MAX_ENTRIES,
                "annotations",
            ),
            (
                self.labels.get().is_some_and(Entries::is_too_long),
                MAX_ENTRIES,
                "labels",
            ),
            (self.finalizers.is_too_long(), MAX_ITEMS, "finalizers"),
            (
                self.managed_fields.is_too_long(),
                MAX_ITEMS,
                "field managers",
            ),
        ];
        match parts.into_iter().find(|(is_too_long, ..)| *is_too_long) {
            Some((_, limit, what)) if !self.is_being_deleted() => Err(too_many(limit, what)),
            _ => Ok(()),
        }
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        self.finalizers.iter().map(String::as_str)
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.labels
            .get()
            .into_iter()
            .flat_map(Entries::iter)
            .map(|(key, _)| key)
    }

    pub fn annotation_keys(&self) -> impl Iterator<Item = &str> {
        self.annotations
            .get()
            .into_iter()
            .flat_map(Entries::iter)
            .map(|(key, _)| key)
    }

    pub fn annotation_field(&self, key: &str) -> Option<&Field<'a, String>> {
        self.annotations.get()?.get(key)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotation_field(key)?.text()
    }

    pub fn has_same_labels_and_annotations(&self, other: &Self) -> bool {
        self.labels.get().map(Entries::sorted) == other.labels.get().map(Entries::sorted)
            && self.has_same_annotations(other)
    }

    pub fn has_same_annotations(&self, other: &Self) -> bool {
        self.annotations.get().map(Entries::sorted) == other.annotations.get().map(Entries::sorted)
    }

    pub fn has_manager(&self, name: &str) -> bool {
        self.managed_fields
            .iter()
            .any(|entry| entry.manager.text() == Some(name))
    }

    /// Whether the user's manifest sets the value at `path`, rather than a webhook having filled it in.
    /// The API server records field managers before admission, so a value that a webhook adds has no manager.
    /// Fields that Terraform owns do not count. Callers treat any value that a request changes as set by the manifest.
    pub fn manifest_sets(&self, path: &[&str], except_manager: Option<&str>) -> bool {
        let keys: Vec<String> = path.iter().map(|key| format!("f:{key}")).collect();
        let managers = self.managed_fields.iter();
        let counted = managers.filter(|entry| {
            entry
                .manager
                .text()
                .is_none_or(|name| name != TERRAFORM && Some(name) != except_manager)
        });
        let mut owned = counted.filter_map(|entry| entry.fields_v1);
        owned.any(|fields| Entries::find(fields, &keys).is_some()) || self.last_applied_sets(path)
    }

    fn last_applied_sets(&self, path: &[&str]) -> bool {
        let manifest = self
            .annotation(LAST_APPLIED)
            .and_then(|text| serde_json::from_str(text).ok());
        manifest
            .and_then(|manifest| Entries::find(manifest, path))
            .is_some_and(|value| !["\"\"", "[]"].contains(&value.get()))
    }
}

pub fn too_many(limit: usize, what: &str) -> Denial {
    Denial::new(
        Cause::Invalid,
        format!("the object has more than {limit} {what}, which is arnhook's limit. Remove some."),
    )
}
