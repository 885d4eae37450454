//! The `caBundle` of our webhook configurations.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::authority::CaCert;
use crate::cluster::{ClusterError, call};

/// The mutating kind, then the validating one.
pub fn apis(client: &Client) -> [Api<DynamicObject>; 2] {
    [
        ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
    ]
    .map(|resource| Api::all_with(client.clone(), &resource))
}

pub struct Registration {
    api: Api<DynamicObject>,
    object: DynamicObject,
}

impl Registration {
    pub async fn read(api: &Api<DynamicObject>, name: &str) -> Result<Option<Self>, ClusterError> {
        Ok(call(api.get_opt(name)).await?.map(|object| Self {
            api: api.clone(),
            object,
        }))
    }

    fn webhooks(&self) -> impl Iterator<Item = &Value> {
        self.object.data["webhooks"]
            .as_array()
            .into_iter()
            .flatten()
    }

    /// What each of its webhooks trusts.
    pub fn bundles(&self) -> impl Iterator<Item = Vec<CaCert>> {
        self.webhooks().map(|webhook| {
            let encoded = webhook["clientConfig"]["caBundle"]
                .as_str()
                .unwrap_or_default();
            CaCert::parse_bundle(&BASE64_STANDARD.decode(encoded).unwrap_or_default())
        })
    }

    /// Fails with 409 if it changed since it was read, so an older bundle never replaces a newer one.
    pub async fn publish(&mut self, bundle: &str) -> Result<(), ClusterError> {
        let encoded = BASE64_STANDARD.encode(bundle);
        if self
            .webhooks()
            .all(|webhook| webhook["clientConfig"]["caBundle"] == encoded)
        {
            return Ok(());
        }
        let entry = |webhook: &Value| json!({"name": webhook["name"], "clientConfig": {"caBundle": encoded}});
        let patch = json!({
            "metadata": {"resourceVersion": self.object.resource_version()},
            "webhooks": self.webhooks().map(entry).collect::<Vec<Value>>(),
        });
        let params = PatchParams {
            field_manager: Some("arnhook".to_owned()),
            ..PatchParams::default()
        };
        self.object = call(self.api.patch(
            &self.object.name_any(),
            &params,
            &Patch::Strategic(patch),
        ))
        .await?;
        tracing::info!(
            registration = self.object.name_any(),
            "published the CA bundle"
        );
        Ok(())
    }
}
