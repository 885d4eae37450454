//! Whether the next pod could load its policy. Those that run go on with the last good one, so a dry run cannot show it.

use std::path::Path;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Container, PodSpec};
use kube::api::ListParams;
use kube::{Api, Client};

use super::Check;
use crate::cluster::{self, ClusterError, call};
use crate::policy::Policy;

pub async fn loads(client: &Client) -> Vec<Check> {
    let namespace = cluster::install_namespace(client).await;
    let unchecked =
        |error: ClusterError| Check::Note(format!("the policy was not checked: {error}"));
    let api: Api<Deployment> = Api::namespaced(client.clone(), &namespace);
    let deployments =
        match call(api.list(&ListParams::default().labels("app.kubernetes.io/name=arnhook"))).await
        {
            Ok(listed) => listed.items,
            Err(error) => return vec![unchecked(error)],
        };
    let mut checks = Vec::new();
    for pod in deployments
        .iter()
        .filter_map(|deployment| deployment.spec.as_ref()?.template.spec.as_ref())
    {
        for container in &pod.containers {
            let Some(path) = policy_path(container) else {
                continue;
            };
            checks.push(match mounted_from(pod, container, path) {
                Some((name, key)) => parse(client, &namespace, name, key)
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
) -> Result<Check, ClusterError> {
    let config_map =
        call(Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(name)).await?;
    let fault = match config_map.and_then(|config_map| config_map.data?.remove(key)) {
        Some(text) => Policy::parse(text.as_bytes())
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

fn policy_path(container: &Container) -> Option<&str> {
    let args = container.args.as_deref().unwrap_or_default();
    let joined = args.iter().find_map(|arg| arg.strip_prefix("--policy="));
    let apart = || {
        args.iter()
            .skip_while(|arg| *arg != "--policy")
            .nth(1)
            .map(String::as_str)
    };
    let variable = || {
        container
            .env
            .iter()
            .flatten()
            .find(|variable| variable.name == "ARNHOOK_POLICY")?
            .value
            .as_deref()
    };
    joined.or_else(apart).or_else(variable)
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
