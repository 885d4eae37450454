//! Giving a recreated binding its field managers back.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Map, Value, json};

use super::record::Record;
use crate::kinds::binding::REBIND_MANAGER;

/// The merge patch that puts the old managers in place of ours, so that Helm's next server-side apply meets no
/// conflict. `None` if ours is not there.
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
    // A server-side apply since the create could not remove a field that it dropped, because we owned that field too.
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
    // An empty list would leave them as they are; one empty entry clears them.
    if managers.is_empty() {
        managers.push(ManagedFieldsEntry::default());
    }
    patch["metadata"]["managedFields"] = json!(managers);
    Some(patch)
}

fn fields(entry: &ManagedFieldsEntry) -> Option<&Value> {
    entry.fields_v1.as_ref().map(|fields| &fields.0)
}

/// A null for each key under `path` that one of `applied` had and none of `owned` has.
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
