//! Whether the next pod could load its policy. Those that run go on with the last good one, so a dry run cannot show it.

use kube::Client;

use super::Check;
use crate::cluster::{self, ClusterError};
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
    for deployment::PolicyFile { path, source } in deployment::policy_files(&pods) {
        checks.push(match source {
            Some((name, key)) => parse(client, &namespace, name, key, scope)
                .await
                .unwrap_or_else(unchecked),
            None => Check::Note(format!(
                "the policy {path} was not checked, as it is not mounted from a ConfigMap"
            )),
        });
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
    let fault = match deployment::config_map_text(client, namespace, (name, key)).await? {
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
