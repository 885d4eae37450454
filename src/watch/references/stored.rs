//! Reading the objects that ask for certificates.

use std::sync::Arc;

use kube::{Client, ResourceExt};
use serde::Serialize;

use crate::cluster::{self, ClusterError};
use crate::kinds::reference::Reference;
use crate::kinds::{DESCRIPTORS, Descriptor, Kind, certificates};
use crate::resources::Scope;
use crate::watch::context::Context;
use crate::watch::inventory::Inventory;

/// Most objects have no annotation of ours, and cost nothing.
pub fn read(
    descriptor: &'static Descriptor,
    object: &(impl ResourceExt + Serialize),
    scope: &Scope,
) -> Option<Reference> {
    let asks = [certificates::DOMAINS, certificates::TAGS]
        .iter()
        .any(|key| object.annotations().contains_key(*key));
    asks.then(|| certificates::stored_reference(descriptor, object, scope))
        .flatten()
}

pub fn inventory(context: &Context) -> Inventory<Reference> {
    let mut inventory = Inventory::new(context.interval);
    for descriptor in DESCRIPTORS {
        let kind = Kind::WithCertificates(descriptor);
        let scope = context.scope.clone();
        if descriptor.is_all_in_metadata() {
            inventory.watch(
                kind,
                cluster::metadata(&context.client, kind, None),
                move |object| read(descriptor, object, &scope),
            );
        } else {
            inventory.watch(
                kind,
                cluster::objects(&context.client, kind, None),
                move |object| read(descriptor, object, &scope),
            );
        }
    }
    inventory
}

pub async fn list_references(
    client: &Client,
    descriptor: &'static Descriptor,
    namespace: Option<&str>,
    scope: &Scope,
) -> Result<Vec<Arc<Reference>>, ClusterError> {
    let kind = Kind::WithCertificates(descriptor);
    if descriptor.is_all_in_metadata() {
        cluster::list(&cluster::metadata(client, kind, namespace), |object| {
            read(descriptor, object, scope).map(Arc::new)
        })
        .await
    } else {
        cluster::list(&cluster::objects(client, kind, namespace), |object| {
            read(descriptor, object, scope).map(Arc::new)
        })
        .await
    }
}
