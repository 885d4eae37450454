//! Giving a recreated binding its field managers back.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::record::Record;
use crate::kinds::binding::REBIND_MANAGER;

/// The old managers in place of ours, so that Helm's next server-side apply meets no conflict.
/// `None` if ours is not there.
pub fn restored(record: &Record, live: &DynamicObject) -> Option<Vec<ManagedFieldsEntry>> {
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
    let mut managers: Vec<ManagedFieldsEntry> = record
        .managed_fields
        .iter()
        .filter(|old| !is_superseded(old))
        .cloned()
        .collect();
    managers.extend(newer);
    // An empty list would leave them as they are; one empty entry clears them.
    if managers.is_empty() {
        managers.push(ManagedFieldsEntry::default());
    }
    Some(managers)
}
