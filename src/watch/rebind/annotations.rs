//! The annotations that the watcher sets and removes on a binding.

use kube::api::{ObjectMeta, Patch, PatchParams};
use serde_json::json;

use super::steps::Steps;
use crate::cluster::{self, ClusterError, call};
use crate::kinds::binding::Stored;
use crate::kinds::binding::annotations::CONTESTED;

impl Steps {
    /// A failure is left for the next look at the binding's groups.
    pub async fn mark(&self, binding: &Stored, is_contested: bool) {
        let Stored {
            namespace, name, ..
        } = binding;
        match self
            .annotate(binding, None, CONTESTED, is_contested.then_some("true"))
            .await
        {
            Ok(()) => tracing::info!(namespace, name, is_contested, "changed a binding's mark"),
            Err(error) => tracing::warn!(
                namespace,
                name,
                is_contested,
                error = error.to_string(),
                "could not change a binding's mark"
            ),
        }
    }

    /// Only on that very object, and only at `resource_version` if there is one.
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
