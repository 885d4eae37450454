//! Lists and watches the Kubernetes objects whose annotations ask arnhook for certificates.

use std::sync::Arc;

use kube::api::ListParams;
use kube::{Client, ResourceExt};
use serde::Serialize;

use crate::cluster::{self, ClusterError, MetadataOnly, Unparsed, crds};
use crate::kinds::certificates;
use crate::kinds::reference::Reference;
use crate::kinds::{DESCRIPTORS, Descriptor, Kind};
use crate::resources::Scope;
use crate::watch::context::Context;
use crate::watch::inventory::Inventory;

/// Returns the certificates that an object asks for and holds. Most objects have no arnhook annotation, and are skipped
/// without being parsed.
pub fn read(
    kind: Kind,
    object: &(impl ResourceExt + Serialize),
    scope: &Scope,
) -> Option<Reference> {
    let Kind::WithCertificates(descriptor) = kind else {
        return None;
    };
    let asks = [certificates::DOMAINS, certificates::TAGS]
        .iter()
        .any(|key| object.annotations().contains_key(*key));
    asks.then(|| certificates::stored_reference(descriptor, object, scope))
        .flatten()
}

pub fn inventory(context: &Context) -> Inventory<Reference> {
    let mut inventory = Inventory::new(&context.client, context.interval);
    for descriptor in DESCRIPTORS {
        let kind = Kind::WithCertificates(descriptor);
        let scope = context.scope.clone();
        if descriptor.is_all_in_metadata() {
            inventory.watch(kind, move |kind, object: &MetadataOnly| {
                read(kind, object, &scope)
            });
        } else {
            inventory.watch(kind, move |kind, object: &Unparsed| {
                read(kind, object, &scope)
            });
        }
    }
    inventory
}

pub async fn list_references(
    client: &Client,
    descriptor: &'static Descriptor,
    namespace: Option<&str>,
    only: &ListParams,
    scope: &Scope,
) -> Result<Vec<Arc<Reference>>, ClusterError> {
    let Some(kind) = crds::served(client, Kind::WithCertificates(descriptor)).await? else {
        return Ok(Vec::new());
    };
    if descriptor.is_all_in_metadata() {
        cluster::list_where(
            &cluster::metadata(client, kind, namespace),
            only,
            |object| read(kind, object, scope).map(Arc::new),
        )
        .await
    } else {
        cluster::list_where(&cluster::objects(client, kind, namespace), only, |object| {
            read(kind, object, scope).map(Arc::new)
        })
        .await
    }
}
