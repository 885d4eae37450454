//! The annotations that the watcher sets and removes on a binding.

use kube::api::{ObjectMeta, Patch, PatchParams};
use serde_json::json;
use tokio::time::sleep;

use super::job::{LONGEST_RETRY, SHORTEST_PAUSE};
use super::shared::Shared;
use crate::cluster::{self, ClusterError, call};
use crate::kinds::binding::Stored;
use crate::kinds::binding::annotations::{CONTESTED, REBIND_TO};
use crate::text::Quoted;
use crate::watch::events::{Reason, Watched};

impl Shared {
    /// Sets or removes the `arnhook.dev/contested` annotation, which says that the binding's selector has matched
    /// another cluster's target group. A failure is retried when the watcher next checks the binding's target groups.
    pub async fn set_contested(&self, binding: &Stored, is_contested: bool) {
        let Stored {
            namespace, name, ..
        } = binding;
        match self
            .annotate(binding, None, CONTESTED, is_contested.then_some("true"))
            .await
        {
            Ok(()) => tracing::info!(
                namespace,
                name,
                is_contested,
                "updated the binding's {CONTESTED} annotation"
            ),
            Err(error) => tracing::warn!(
                namespace,
                name,
                is_contested,
                error = error.to_string(),
                "could not update the binding's {CONTESTED} annotation"
            ),
        }
    }

    /// Refuses a user's `rebind-to` request, and says why in an Event. It retries until the annotation is removed, so
    /// that the request cannot take effect later.
    pub async fn refuse_request(&self, binding: &Stored, why: &str) {
        let asked = Quoted(binding.rebind_request.as_deref().unwrap_or_default());
        let tell = async |fate: &str| {
            let note =
                format!("Nothing was deleted, and the request {REBIND_TO}: {asked} {fate}: {why}");
            self.metrics.rebind("failed");
            self.events
                .send(binding.regarding(), Reason::RebindFailed, &note)
                .await
        };
        let mut has_warned = false;
        loop {
            match self.remove_request(binding).await {
                Ok(true) => {
                    tell("is removed").await;
                    return;
                }
                Ok(false) => return,
                Err(error) if error.code() == Some(409) => sleep(SHORTEST_PAUSE).await,
                Err(error) => {
                    let Stored {
                        namespace, name, ..
                    } = binding;
                    tracing::warn!(
                        namespace,
                        name,
                        error = error.to_string(),
                        "could not remove the {REBIND_TO} annotation of a refused rebind request; trying again"
                    );
                    has_warned = has_warned
                        || tell("cannot be removed yet, so a replica that takes over may still carry it out. This replica refuses the request").await;
                    sleep(LONGEST_RETRY).await;
                }
            }
        }
    }

    /// Removes the `rebind-to` annotation. Returns `false` if the user has changed or removed the request meanwhile.
    async fn remove_request(&self, binding: &Stored) -> Result<bool, ClusterError> {
        let api = cluster::bindings(&self.client, binding.binding_api, Some(&binding.namespace));
        let live = call(api.get_opt(&binding.name)).await?.filter(|live| {
            let live = Stored::read(binding.binding_api, live, &self.scope);
            (&live.uid, &live.rebind_request) == (&binding.uid, &binding.rebind_request)
                && !live.is_being_deleted
        });
        let Some(live) = live else { return Ok(false) };
        self.annotate(binding, live.metadata.resource_version, REBIND_TO, None)
            .await
            .map(|()| true)
    }

    /// Sets or removes one annotation on a binding. The patch applies only to the same UID and, if given,
    /// `resource_version`.
    async fn annotate(
        &self,
        binding: &Stored,
        resource_version: Option<String>,
        key: &str,
        value: Option<&str>,
    ) -> Result<(), ClusterError> {
        let mut metadata = json!(ObjectMeta {
            uid: Some(binding.uid.clone()),
            resource_version,
            ..ObjectMeta::default()
        });
        metadata["annotations"] = json!({key: value});
        let params = PatchParams {
            field_manager: Some(cluster::FIELD_MANAGER.to_owned()),
            ..PatchParams::default()
        };
        let api = cluster::bindings(&self.client, binding.binding_api, Some(&binding.namespace));
        call(api.patch(
            &binding.name,
            &params,
            &Patch::Merge(json!({"metadata": metadata})),
        ))
        .await
        .map(drop)
    }
}
