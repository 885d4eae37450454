//! Finds out which CRDs the cluster has. Any CRD that arnhook uses may be absent, or be installed later.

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

/// Returns `kind` in the newest API version that the cluster serves, or `None` if its CRD is not installed. It uses API
/// discovery, which every user may read. A list call could fail on RBAC before showing that the CRD is missing.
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

/// Whether the CRD's schema for this version of `kind` has the field at the JSON pointer `pointer`.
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

/// Waits until the CRD of `kind` exists, or until the watch on that CRD fails.
pub async fn until_defined(client: &Client, kind: Kind) {
    let api: Api<MetadataOnly> = Api::all_with(client.clone(), &definitions());
    let only = format!("metadata.name={}", kind.resource_name());
    let mut events = pin!(watcher::watcher(
        api,
        watcher::Config::default().fields(&only)
    ));
    while let Some(Ok(Event::Init | Event::InitDone)) = events.next().await {}
}
