//! Checks what no dry run shows: that a new arnhook pod can load the policy, and that the policy exempts the
//! controller.

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::check::Check;
use crate::cluster::{ClusterError, call};
use crate::commands::deployment;
use crate::commands::survey::Server;
use crate::policy::{Mode, Policy, User};
use crate::resources::Scope;

/// The label of the controller's Deployment, in both the controller's Helm chart and its plain manifests.
const CONTROLLER: &str = "app.kubernetes.io/name=aws-load-balancer-controller";

pub async fn loads(client: &Client, server: &Server) -> Vec<Check> {
    let unchecked =
        |error: ClusterError| Check::Note(format!("the policy was not checked: {error}"));
    let pods = match &server.pods {
        Ok(pods) => pods,
        Err(error) => return vec![unchecked(error.clone())],
    };
    let mut checks = Vec::new();
    for deployment::PolicyFile { path, source } in deployment::policy_files(pods) {
        checks.extend(match source {
            Some((name, key)) => parse(client, &server.namespace, name, key, &server.scope)
                .await
                .unwrap_or_else(|error| vec![unchecked(error)]),
            None => vec![Check::Note(format!(
                "the policy {path} was not checked, as it is not mounted from a ConfigMap"
            ))],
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
) -> Result<Vec<Check>, ClusterError> {
    let policy = match deployment::config_map_text(client, namespace, (name, key)).await? {
        Some(text) => Policy::parse(text.as_bytes(), scope).map_err(|error| error.to_string()),
        None => Err("it does not exist".to_owned()),
    };
    let subject = format!("the policy, {key} in the ConfigMap {namespace}/{name},");
    Ok(match policy {
        Ok(policy) => {
            let mut checks = vec![Check::Ok(format!("{subject} can be loaded"))];
            checks.extend(exempts_controller(client, &policy).await);
            checks
        }
        Err(fault) => vec![Check::failed(
            format!("{subject} cannot be loaded: {fault}"),
            "the policy was changed or deleted; running pods keep the last valid policy, but the next to start will exit",
            "correct the chart's value policy, or the ConfigMap, and upgrade",
        )],
    })
}

/// Checks that arnhook's policy exempts the ServiceAccount of each Deployment of the controller.
async fn exempts_controller(client: &Client, policy: &Policy) -> Vec<Check> {
    let unchecked = |why: String| {
        vec![Check::Note(format!(
            "could not check that the policy exempts the controller: {why}"
        ))]
    };
    let api: Api<Deployment> = Api::all(client.clone());
    let deployments = match call(api.list(&ListParams::default().labels(CONTROLLER))).await {
        Ok(listed) if listed.items.is_empty() => {
            return unchecked(format!("no Deployment has the label {CONTROLLER}"));
        }
        Ok(listed) => listed.items,
        Err(error) => return unchecked(error.to_string()),
    };
    let check = |deployment: Deployment| {
        let namespace = deployment.namespace().unwrap_or_default();
        let account = deployment
            .spec
            .and_then(|spec| spec.template.spec?.service_account_name);
        let user = User::service_account(&namespace, account.as_deref().unwrap_or("default"));
        let name = &user.username;
        let found = format!("the policy does not exempt the controller, which runs as {name}");
        match policy.mode {
            _ if policy.exempts(&user) => {
                Check::Ok(format!("the policy exempts the controller, {name}"))
            }
            Mode::Warn => Check::Note(format!(
                "{found}; add that user to policy.exemptUsers before you enforce the policy"
            )),
            Mode::Enforce => Check::failed(
                found,
                "the controller's ServiceAccount does not have the usual name, so the bindings that it makes for Ingresses and Services are denied",
                format!("add {name} to the chart's value policy.exemptUsers"),
            ),
        }
    };
    deployments.into_iter().map(check).collect()
}
