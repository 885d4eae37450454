//! Whether the next pod could load its policy. Those that run go on with the last good one, so a dry run cannot show it.

use std::path::Path;

use k8s_openapi::api::core::v1::{ConfigMap, Container, PodSpec};

use kube::{Api, Client};

use super::Check;
use crate::cluster::{self, ClusterError, call};
use crate::commands::deployment;
use crate::policy::Policy;
use crate::resources::Scope;

pub async fn loads(client: &Client, scope: &Scope) -> Vec<Check> {
    let namespace = cluster::install_namespace(client).await;
    let unchecked =
        |error: ClusterError| Check::Note(format!("the policy was not checked: {error}"));
    let pods = match deployment::pods(client, &namespace).await {
        Ok(pods) => pods,
        Err(error) => return vec![unchecked(error)],
    };
    let mut checks = Vec::new();
    for pod in &pods {
        for container in &pod.containers {
            let Some(path) = deployment::setting(container, "--policy", "ARNHOOK_POLICY") else {
                continue;
            };
            checks.push(match mounted_from(pod, container, path) {
                Some((name, key)) => parse(client, &namespace, name, key, scope)
                    .await
                    .unwrap_or_else(unchecked),
                None => Check::Note(format!(
                    "the policy {path} was not checked, as it is not mounted from a ConfigMap"
                )),
            });
        }
    }
    checks
}

async fn parse(
    client: &Client,
    namespace: &str,
    name: &str,
    key: &str,
    scope: &Scope,
) -> Result<Check, ClusterError> {
    let config_map =
        call(Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(name)).await?;
    let fault = match config_map.and_then(|config_map| config_map.data?.remove(key)) {
        Some(text) => Policy::parse(text.as_bytes(), scope)
            .err()
            .map(|error| error.to_string()),
        None => Some("it does not exist".to_owned()),
    };
    let place = format!("the policy, {key} in the ConfigMap {namespace}/{name},");
    Ok(match fault {
        None => Check::Ok(format!("{place} can be loaded")),
        Some(fault) => Check::failed(
            format!("{place} cannot be loaded: {fault}"),
            "it was changed or deleted; the pods that run keep the last good one, but the next to start will exit",
            "correct the chart's value policy, or the ConfigMap, and upgrade",
        ),
    })
}

/// The ConfigMap's name, and the key in it.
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
