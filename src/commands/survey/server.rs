//! What a command can learn of arnhook's own installation.

use k8s_openapi::api::core::v1::PodSpec;
use kube::Client;

use crate::cluster;
use crate::commands::{deployment, warn};
use crate::policy::Policy;
use crate::resources::Scope;

pub struct Server {
    pub namespace: String,
    pub scope: Scope,
    /// It is taken to, unless its Deployment shows otherwise.
    pub rebinds: bool,
    pods: Vec<PodSpec>,
}

impl Server {
    /// What is given is not looked for.
    pub async fn read(client: &Client, namespace: Option<&str>, scope: Option<&Scope>) -> Self {
        let namespace = match namespace {
            Some(given) => given.to_owned(),
            None => cluster::install_namespace(client).await,
        };
        let pods = deployment::pods(client, &namespace).await;
        let scope = scope.cloned().unwrap_or_else(|| {
            let read = pods.clone().map_err(Into::into).and_then(|pods| deployment::scope_of(&pods, &namespace));
            read.unwrap_or_else(|error| {
                warn(&format!("arnhook's scope could not be read, so none is applied; if it has one, give --scope. The cause: {error}"));
                Scope::default()
            })
        });
        let pods = pods.unwrap_or_default();
        Self {
            namespace,
            scope,
            rebinds: deployment::rebinds(&pods).unwrap_or(true),
            pods,
        }
    }

    pub async fn policy(&self, client: &Client) -> Option<Policy> {
        let file = deployment::policy_files(&self.pods).next()?;
        let read = async {
            let source = file.source.ok_or("it is not mounted from a ConfigMap")?;
            let text = deployment::config_map_text(client, &self.namespace, source).await;
            let text = text
                .map_err(|error| error.to_string())?
                .ok_or("it does not exist")?;
            Policy::parse(text.as_bytes(), &self.scope).map_err(|error| error.to_string())
        };
        let unread = |why: &String| {
            warn(&format!(
                "arnhook's policy could not be read; give --policy. The cause: {why}"
            ))
        };
        read.await.inspect_err(unread).ok()
    }
}
