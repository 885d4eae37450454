//! Helpers for calling the Kubernetes API.

mod connect;
pub mod crds;
mod unparsed;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::{Node, NodeSpec};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::core::Status;
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::connect::{Access, connect};
pub use self::unparsed::Unparsed;
use crate::kinds::Kind;
use crate::kinds::binding::BindingApi;
use crate::kinds::binding::service_fit::ServiceSpec;
use crate::kinds::binding::watching::coverage::Endpoint;
use crate::kinds::service::SERVICE;
use crate::text::root_cause;

/// The field manager name that the arnhook server uses when it patches objects.
pub const FIELD_MANAGER: &str = "arnhook";

/// The page size for listing objects that users can make very large. It is small, as a whole page is held in memory.
pub const SMALL_PAGE: u32 = 20;

/// The timeout of one Kubernetes API call. It leaves time for each admission webhook on a binding to use its own
/// timeout.
const CALL_TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Clone, Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("found no cluster to talk to ({0}); give --kubeconfig, or set KUBECONFIG")]
    NoConfig(String),
    #[error("could not log in to the cluster: {0}. If you use AWS SSO, run aws sso login")]
    NoLogin(String),
    #[error("could not reach the API server: {0}")]
    Unreachable(String),
    #[error("{}", .0.message)]
    Refused(Box<Status>),
}

impl ClusterError {
    pub fn too_slow() -> Self {
        Self::Unreachable("the request timed out".to_owned())
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    /// Returns the message of the entry in the API error's `details.causes` that has the given `reason`.
    pub fn detail(&self, reason: &str) -> Option<&str> {
        let Self::Refused(status) = self else {
            return None;
        };
        let cause = status
            .details
            .as_ref()?
            .causes
            .iter()
            .find(|cause| cause.reason == reason)?;
        Some(&cause.message)
    }

    pub fn is_already_exists(&self) -> bool {
        matches!(self, Self::Refused(status) if status.reason == "AlreadyExists")
    }
}

/// Sends one request to the Kubernetes API, with a timeout.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ClusterError> {
    match tokio::time::timeout(CALL_TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(ClusterError::Refused(status)),
        Ok(Err(error)) => Err(ClusterError::Unreachable(root_cause(&error))),
        Err(_elapsed) => Err(ClusterError::too_slow()),
    }
}

/// Creates an object, or fails with 409 if it already exists with different contents.
///
/// It uses server-side apply, because RBAC can restrict a patch to one object name but cannot restrict a POST. A random
/// field manager name makes the apply conflict with whoever created the object first.
pub async fn create_named<K>(api: &Api<K>, object: &K) -> Result<K, ClusterError>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    let params = PatchParams::apply(&format!("arnhook-{:016x}", fastrand::u64(..)));
    call(api.patch(&object.name_any(), &params, &Patch::Apply(object))).await
}

pub fn resource(kind: Kind) -> ApiResource {
    let (group, version) = kind.group_and_version();
    ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(group, version, kind.name()),
        kind.plural(),
    )
}

pub fn binding_resource(binding_api: BindingApi) -> ApiResource {
    resource(Kind::Binding(binding_api))
}

/// An object without its spec and status, which the API server then does not send.
pub type MetadataOnly = PartialObjectMeta<DynamicObject>;

/// Returns an API client that reads only the metadata of objects of `kind`, in one namespace or in all.
pub fn metadata(client: &Client, kind: Kind, namespace: Option<&str>) -> Api<MetadataOnly> {
    match namespace.filter(|_| kind.is_namespaced()) {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource(kind)),
        None => Api::all_with(client.clone(), &resource(kind)),
    }
}

pub fn bindings(
    client: &Client,
    binding_api: BindingApi,
    namespace: Option<&str>,
) -> Api<DynamicObject> {
    objects(client, Kind::Binding(binding_api), namespace)
}

/// Returns an API client for the objects of `kind`, in one namespace or in all.
pub fn objects(client: &Client, kind: Kind, namespace: Option<&str>) -> Api<DynamicObject> {
    let resource = resource(kind);
    match namespace.filter(|_| kind.is_namespaced()) {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

/// Returns list parameters that select one object by name, so that it can be read without RBAC permission to `get` it.
pub fn named(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

/// Returns a Service's spec, or `None` if the Service does not exist. It uses `list`, because arnhook's RBAC role
/// cannot `get` Services.
pub async fn service(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Result<Option<ServiceSpec>, ClusterError> {
    let api = objects(client, Kind::WithCertificates(&SERVICE), Some(namespace));
    let listed = call(api.list(&named(name))).await?;
    Ok(listed
        .items
        .first()
        .and_then(|service| ServiceSpec::read(&service.data["spec"])))
}

pub async fn endpoint_addresses(
    client: &Client,
    namespace: &str,
    service: &str,
) -> Result<Vec<String>, ClusterError> {
    let endpoints = endpoints(client, namespace, service).await?;
    Ok(endpoints
        .into_iter()
        .map(|endpoint| endpoint.address)
        .collect())
}

/// Returns all the endpoints in a Service's EndpointSlices, whether or not they are ready.
pub async fn endpoints(
    client: &Client,
    namespace: &str,
    service: &str,
) -> Result<BTreeSet<Endpoint>, ClusterError> {
    let api: Api<EndpointSlice> = Api::namespaced(client.clone(), namespace);
    let only = ListParams::default().labels(&format!("kubernetes.io/service-name={service}"));
    let mut endpoints = BTreeSet::new();
    for slice in call(api.list(&only)).await? {
        let ports: Vec<i32> = slice
            .ports
            .iter()
            .flatten()
            .filter_map(|port| port.port)
            .collect();
        for endpoint in slice.endpoints {
            let is_ready =
                endpoint.conditions.and_then(|conditions| conditions.ready) != Some(false);
            let with_address = |address: String| Endpoint {
                address,
                ports: ports.clone(),
                is_ready,
            };
            endpoints.extend(endpoint.addresses.into_iter().map(with_address));
        }
    }
    Ok(endpoints)
}

/// Lists the EC2 instance IDs of the Nodes. A Node's provider ID is `aws:///ZONE/INSTANCE`.
pub async fn instance_ids(client: &Client) -> Result<Vec<String>, ClusterError> {
    let instance = |node: &Unparsed| {
        let spec: NodeSpec = serde_json::from_str(node.spec.as_ref()?.get()).ok()?;
        Some(spec.provider_id?.rsplit('/').next()?.to_owned())
    };
    list(
        &Api::all_with(client.clone(), &ApiResource::erase::<Node>(&())),
        instance,
    )
    .await
}

/// The name of the mutating webhook that fills in target group ARNs. It is the same in every installation.
pub const WEBHOOK: &str = "resolve.arnhook.dev";

pub const CERTIFICATE_WEBHOOK: &str = "certificates.arnhook.dev";

/// Returns the namespace of the Service that arnhook's webhook configuration names, if there is one.
pub async fn registered_namespace(client: &Client) -> Result<Option<String>, ClusterError> {
    let api: Api<MutatingWebhookConfiguration> = Api::all(client.clone());
    let configurations = call(api.list(&ListParams::default())).await?;
    let mut webhooks = configurations
        .into_iter()
        .flat_map(|configuration| configuration.webhooks.unwrap_or_default());
    let service = webhooks
        .find(|webhook| webhook.name == WEBHOOK)
        .and_then(|webhook| webhook.client_config.service);
    Ok(service.map(|service| service.namespace))
}

/// Lists all objects a page at a time, and collects the values that `read` returns for them.
pub async fn list<K, T>(
    api: &Api<K>,
    read: impl Fn(&K) -> Option<T>,
) -> Result<Vec<T>, ClusterError>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    list_where(api, &ListParams::default(), read).await
}

/// Lists the objects that `only` selects a page at a time, and collects the values that `read` returns for them.
pub async fn list_where<K, T>(
    api: &Api<K>,
    only: &ListParams,
    read: impl Fn(&K) -> Option<T>,
) -> Result<Vec<T>, ClusterError>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let mut params = only.clone().limit(250);
    let mut items = Vec::new();
    loop {
        let page = call(api.list(&params)).await?;
        items.extend(page.items.iter().filter_map(&read));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(items);
        }
    }
}
