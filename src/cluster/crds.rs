//! Which custom resources the cluster has. Any of them may be absent, or be installed later.

use std::pin::pin;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};

use super::{ClusterError, MetadataOnly, call, resource};
use crate::kinds::Kind;

fn definitions() -> ApiResource {
    let kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    ApiResource::from_gvk(&kind)
}

/// The kind in the newest version that is served, or `None` without its CRD.
/// Discovery is open to every user, while a list would be refused before it could say so.
pub async fn served(client: &Client, kind: Kind) -> Result<Option<Kind>, ClusterError> {
    if !kind.is_custom() {
        return Ok(Some(kind));
    }
    for kind in std::iter::successors(Some(kind), |kind| kind.older()) {
        let resources =
            match call(client.list_api_group_resources(&resource(kind).api_version)).await {
                Err(error) if error.code() == Some(404) => continue,
                listed => listed?.resources,
            };
        if resources
            .iter()
            .any(|resource| resource.name == kind.plural())
        {
            return Ok(Some(kind));
        }
    }
    Ok(None)
}

/// Whether the schema of the kind's version has what `pointer` leads to.
pub async fn has_in_schema(
    client: &Client,
    kind: Kind,
    pointer: &str,
) -> Result<bool, ClusterError> {
    let api: Api<DynamicObject> = Api::all_with(client.clone(), &definitions());
    let crd = call(api.get(&kind.resource_name())).await?;
    let (_, name) = kind.group_and_version();
    let versions = crd.data["spec"]["versions"]
        .as_array()
        .into_iter()
        .flatten();
    Ok(versions
        .filter(|version| version["name"] == name)
        .any(|version| {
            version["schema"]["openAPIV3Schema"]
                .pointer(pointer)
                .is_some()
        }))
}

/// Waits until the CRD exists, or until that can no longer be watched.
pub async fn until_defined(client: &Client, kind: Kind) {
    let api: Api<MetadataOnly> = Api::all_with(client.clone(), &definitions());
    let only = format!("metadata.name={}", kind.resource_name());
    let mut events = pin!(watcher::watcher(
        api,
        watcher::Config::default().fields(&only)
    ));
    while let Some(Ok(Event::Init | Event::InitDone)) = events.next().await {}
}
