//! Restores the old binding's field managers (`managedFields`) on the binding that a rebind has created.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Map, Value, json};

use super::record::Record;
use crate::kinds::binding::REBIND_MANAGER;

/// Returns the merge patch that replaces arnhook's field manager with the old binding's managers, so that Helm's next
/// server-side apply has no conflict. Returns `None` if arnhook's field manager is not on the binding.
pub fn restoring_patch(record: &Record, live: &DynamicObject) -> Option<Value> {
    let (ours, newer): (Vec<_>, Vec<_>) = live
        .managed_fields()
        .iter()
        .cloned()
        .partition(|entry| entry.manager.as_deref() == Some(REBIND_MANAGER));
    ours.first()?;
    let is_superseded = |old: &ManagedFieldsEntry| {
        newer.iter().any(|new| {
            (&new.manager, &new.operation, &new.subresource)
                == (&old.manager, &old.operation, &old.subresource)
        })
    };
    let (superseded, mut managers): (Vec<_>, Vec<_>) = record
        .managed_fields
        .iter()
        .cloned()
        .partition(is_superseded);
    managers.extend(newer);
    // Remove the fields that a server-side apply has dropped since the new binding was created. The API server kept
    // them only because arnhook's field manager also owned them.
    let applied = superseded
        .iter()
        .filter(|old| old.operation.as_deref() == Some("Apply"));
    let applied: Vec<&Value> = applied.filter_map(fields).collect();
    let owned: Vec<&Value> = managers.iter().filter_map(fields).collect();
    let nulls = |path: &str| nulls_for_dropped(path, &applied, &owned);
    let mut patch = json!({
        "metadata": {
            "resourceVersion": live.resource_version(),
            "labels": nulls("/f:metadata/f:labels"),
            "annotations": nulls("/f:metadata/f:annotations"),
        },
        "spec": nulls("/f:spec"),
    });
    // The API server ignores an empty `managedFields` list. A list with one empty entry clears the managers.
    if managers.is_empty() {
        managers.push(ManagedFieldsEntry::default());
    }
    patch["metadata"]["managedFields"] = json!(managers);
    Some(patch)
}

fn fields(entry: &ManagedFieldsEntry) -> Option<&Value> {
    entry.fields_v1.as_ref().map(|fields| &fields.0)
}

/// Returns a merge-patch null for each field under `path` that is in a field set of `applied` but in none of `owned`.
fn nulls_for_dropped(path: &str, applied: &[&Value], owned: &[&Value]) -> Map<String, Value> {
    let keys = |sets: &[&Value]| -> Vec<String> {
        let maps = sets.iter().filter_map(|set| set.pointer(path)?.as_object());
        let keys = maps
            .flat_map(Map::keys)
            .filter_map(|key| key.strip_prefix("f:"));
        keys.map(str::to_owned).collect()
    };
    let kept = keys(owned);
    let dropped = keys(applied).into_iter().filter(|key| !kept.contains(key));
    dropped.map(|key| (key, Value::Null)).collect()
}
