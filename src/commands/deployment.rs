//! Reads arnhook's flags and policy file from its Deployment in the cluster.

use std::path::Path;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Container, PodSpec};
use kube::api::ListParams;
use kube::{Api, Client};

use crate::cluster::{ClusterError, call};

pub async fn pods(client: &Client, namespace: &str) -> Result<Vec<PodSpec>, ClusterError> {
    let api: Api<Deployment> = Api::namespaced(client.clone(), namespace);
    let listed =
        call(api.list(&ListParams::default().labels("app.kubernetes.io/name=arnhook"))).await?;
    Ok(listed
        .into_iter()
        .filter_map(|deployment| deployment.spec?.template.spec)
        .collect())
}

/// Returns the value of a container's command-line `flag`, or else of its environment `variable`.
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

/// Whether a container turns on a boolean option, with the command-line `flag` or the environment `variable`.
pub fn is_on(container: &Container, flag: &str, variable: &str) -> bool {
    let has_flag = container.args.iter().flatten().any(|arg| arg == flag);
    let is_set = |value: &str| {
        !["", "0", "n", "no", "f", "false", "off"].contains(&value.to_lowercase().as_str())
    };
    has_flag || setting(container, flag, variable).is_some_and(is_set)
}

pub struct PolicyFile<'a> {
    pub path: &'a str,
    /// The name and key of the ConfigMap from which the policy file is mounted.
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
