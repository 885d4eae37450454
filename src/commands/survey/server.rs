//! Finds out how arnhook is set up in a cluster, from its Deployment or from the ConfigMap that the chart publishes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, PodSpec};
use kube::{Api, Client};

use crate::cluster::{self, ClusterError, call};
use crate::commands::deployment;
use crate::commands::output::warn;
use crate::policy::Policy;
use crate::resources::Scope;

/// The default name of arnhook's namespace and Lease, and the name of its ConfigMap in `kube-public`.
const DEFAULT_NAME: &str = "arnhook";

pub struct Server {
    pub namespace: String,
    /// The tags that identify this cluster's AWS resources. It is empty if none are set or they could not be read.
    pub scope: Scope,
    pub scope_error: Option<ScopeError>,
    /// Whether arnhook's server has rebinding turned on. It is assumed to be on if the setting cannot be read.
    pub rebinds: bool,
    pub follows: bool,
    /// The name of the leader election Lease that arnhook's watcher holds.
    pub lease: String,
    pub pods: Result<Vec<PodSpec>, ClusterError>,
}

#[derive(Debug, thiserror::Error)]
pub enum ScopeError {
    #[error(transparent)]
    Unreadable(ClusterError),
    #[error("it is invalid: {0}")]
    Invalid(String),
}

/// The settings of arnhook's server, keyed as in the ConfigMap that the Helm chart publishes in `kube-public`.
type Published = BTreeMap<String, String>;

impl Server {
    /// Reads arnhook's settings from the cluster. The `namespace` and `scope` arguments override what the cluster says.
    pub async fn read(client: &Client, namespace: Option<&str>, scope: Option<&Scope>) -> Self {
        let (registered, published) = tokio::join!(
            cluster::registered_namespace(client),
            read_published(client)
        );
        let published = published.filter(|settings| {
            namespace.is_none_or(|given| settings.get("namespace").is_some_and(|its| its == given))
        });
        let known = (namespace.map(str::to_owned))
            .or_else(|| registered.clone().ok()?)
            .or_else(|| published.as_ref()?.get("namespace").cloned());
        // If arnhook's namespace is only a guess, a missing Deployment means that the settings are unknown, not empty.
        let doubt = registered.err().filter(|_| known.is_none());
        let namespace = known.unwrap_or_else(|| DEFAULT_NAME.to_owned());
        let pods = deployment::pods(client, &namespace).await;
        // Prefer the Deployment to the published ConfigMap, because it also shows flags that the chart's extraArgs add.
        let deployed = pods.as_ref().ok().and_then(|pods| pods.first());
        let settings = deployed.map(settings_of).or(published);
        let unreadable = pods.clone().err().or(doubt).filter(|_| settings.is_none());
        let setting = |key: &str| settings.as_ref()?.get(key).map(String::as_str);
        let scope = match (scope, unreadable) {
            (Some(given), _) => Ok(given.clone()),
            (None, Some(error)) => Err(ScopeError::Unreadable(error)),
            (None, None) => Scope::parse(setting("scope").unwrap_or_default())
                .map_err(|error| ScopeError::Invalid(error.to_string())),
        };
        Self {
            namespace,
            scope: scope.as_ref().cloned().unwrap_or_default(),
            scope_error: scope.err(),
            rebinds: setting("rebind") != Some("false"),
            follows: setting("follow") == Some("true"),
            lease: setting("lease").unwrap_or(DEFAULT_NAME).to_owned(),
            pods,
        }
    }

    pub async fn policy(&self, client: &Client) -> Option<Policy> {
        let file = deployment::policy_files(self.pods.as_ref().ok()?).next()?;
        let read = async {
            let source = file
                .source
                .ok_or("the policy file is not mounted from a ConfigMap")?;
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

async fn read_published(client: &Client) -> Option<Published> {
    let api: Api<ConfigMap> = Api::namespaced(client.clone(), "kube-public");
    call(api.get(DEFAULT_NAME)).await.ok()?.data
}

fn settings_of(pod: &PodSpec) -> Published {
    let names = |key: &str| {
        (
            format!("--{key}"),
            format!("ARNHOOK_{}", key.to_uppercase()),
        )
    };
    let value = |key: &str| {
        let (flag, variable) = names(key);
        let mut containers = pod.containers.iter();
        let value = containers.find_map(|one| deployment::setting(one, &flag, &variable))?;
        Some((key.to_owned(), value.to_owned()))
    };
    let switch = |key: &str| {
        let (flag, variable) = names(key);
        let is_on = (pod.containers.iter()).any(|one| deployment::is_on(one, &flag, &variable));
        (key.to_owned(), is_on.to_string())
    };
    let values = ["scope", "lease"].into_iter().filter_map(value);
    values.chain(["rebind", "follow"].map(switch)).collect()
}
