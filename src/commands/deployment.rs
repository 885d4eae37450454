//! How arnhook runs in a cluster, as its Deployment says.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use kube::api::ListParams;
use kube::{Api, Client};

use crate::cluster::{ClusterError, call};
use crate::resources::Scope;

pub async fn pods(client: &Client, namespace: &str) -> Result<Vec<PodSpec>, ClusterError> {
    let api: Api<Deployment> = Api::namespaced(client.clone(), namespace);
    let listed =
        call(api.list(&ListParams::default().labels("app.kubernetes.io/name=arnhook"))).await?;
    Ok(listed
        .into_iter()
        .filter_map(|deployment| deployment.spec?.template.spec)
        .collect())
}

/// The value of `flag`, or else of its `variable`.
pub fn setting<'a>(container: &'a Container, flag: &str, variable: &str) -> Option<&'a str> {
    let args = container.args.as_deref().unwrap_or_default();
    let joined = args
        .iter()
        .find_map(|arg| arg.strip_prefix(flag)?.strip_prefix('='));
    let apart = || {
        args.iter()
            .skip_while(|arg| *arg != flag)
            .nth(1)
            .map(String::as_str)
    };
    let from_variable = || {
        container
            .env
            .iter()
            .flatten()
            .find(|given| given.name == variable)?
            .value
            .as_deref()
    };
    joined.or_else(apart).or_else(from_variable)
}

#[derive(Debug, thiserror::Error)]
pub enum ScopeUnknown {
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("namespace {0} has no Deployment of arnhook's")]
    NoDeployment(String),
    #[error("its Deployment has an invalid one: {0}")]
    Invalid(String),
}

pub async fn scope(client: &Client, namespace: &str) -> Result<Scope, ScopeUnknown> {
    let pods = pods(client, namespace).await?;
    let pod = pods
        .first()
        .ok_or_else(|| ScopeUnknown::NoDeployment(namespace.to_owned()))?;
    let text = pod
        .containers
        .iter()
        .find_map(|container| setting(container, "--scope", "ARNHOOK_SCOPE"));
    Scope::parse(text.unwrap_or_default()).map_err(|error| ScopeUnknown::Invalid(error.to_string()))
}
