//! How arnhook runs in a cluster, as its Deployment says.

use std::path::Path;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Container, PodSpec};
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
    scope_of(&pods(client, namespace).await?, namespace)
}

pub fn scope_of(pods: &[PodSpec], namespace: &str) -> Result<Scope, ScopeUnknown> {
    let pod = pods
        .first()
        .ok_or_else(|| ScopeUnknown::NoDeployment(namespace.to_owned()))?;
    let text = pod
        .containers
        .iter()
        .find_map(|container| setting(container, "--scope", "ARNHOOK_SCOPE"));
    Scope::parse(text.unwrap_or_default()).map_err(|error| ScopeUnknown::Invalid(error.to_string()))
}

/// Whether it runs with `--rebind`. `None` without a Deployment.
pub fn rebinds(pods: &[PodSpec]) -> Option<bool> {
    let is_on = |container: &Container| {
        let has_flag = container.args.iter().flatten().any(|arg| arg == "--rebind");
        let is_set = |value: &str| {
            !["", "0", "n", "no", "f", "false", "off"].contains(&value.to_lowercase().as_str())
        };
        has_flag || setting(container, "--rebind", "ARNHOOK_REBIND").is_some_and(is_set)
    };
    Some(pods.first()?.containers.iter().any(is_on))
}

pub struct PolicyFile<'a> {
    pub path: &'a str,
    /// The name of the ConfigMap that it is mounted from, and the key in that.
    pub source: Option<(&'a str, &'a str)>,
}

pub fn policy_files(pods: &[PodSpec]) -> impl Iterator<Item = PolicyFile<'_>> {
    pods.iter().flat_map(|pod| {
        pod.containers.iter().filter_map(move |container| {
            let path = setting(container, "--policy", "ARNHOOK_POLICY")?;
            let source = mounted_from(pod, container, path);
            Some(PolicyFile { path, source })
        })
    })
}

pub async fn config_map_text(
    client: &Client,
    namespace: &str,
    (name, key): (&str, &str),
) -> Result<Option<String>, ClusterError> {
    let config_map =
        call(Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(name)).await?;
    Ok(config_map.and_then(|config_map| config_map.data?.remove(key)))
}

fn mounted_from<'a>(
    pod: &'a PodSpec,
    container: &'a Container,
    path: &'a str,
) -> Option<(&'a str, &'a str)> {
    container.volume_mounts.iter().flatten().find_map(|mount| {
        let below = Path::new(path)
            .strip_prefix(&mount.mount_path)
            .ok()?
            .to_str()?;
        let file = mount.sub_path.as_deref().unwrap_or(below);
        let source = pod
            .volumes
            .iter()
            .flatten()
            .find(|volume| volume.name == mount.name)?
            .config_map
            .as_ref()?;
        let renamed = source.items.iter().flatten().find(|item| item.path == file);
        Some((source.name.as_str(), renamed.map_or(file, |item| &item.key)))
    })
}
