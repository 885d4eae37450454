//! Reads and updates the `caBundle` of arnhook's webhook configurations.
//!
//! Replicas with different CAs serve side by side while the chart's `certificates.mode` changes. So each replica adds
//! its own CA to the bundle, and removes another replica's CA only after the rollout has had time to finish.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use rustls::pki_types::CertificateDer;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::authority::CaCert;
use super::keeper::{self, Changes, SyncError};
use super::trust;
use crate::cluster::{ClusterError, FIELD_MANAGER, call};

/// The longest time that an old CA stays trusted, so that the other replicas can also switch to the new CA.
pub const LONGEST_OVERLAP: Duration = Duration::from_hours(1);

pub struct Registrations {
    /// The API clients for MutatingWebhookConfigurations and ValidatingWebhookConfigurations, in that order.
    apis: [Api<DynamicObject>; 2],
    name: String,
    overlap: Duration,
    /// arnhook's webhook configurations, as they were last read or written.
    current: Vec<Registration>,
    /// The CAs in the `caBundle` that are not this replica's, each with the time at which it may be removed.
    others: Vec<(CaCert, Instant)>,
}

struct Registration {
    api: Api<DynamicObject>,
    object: DynamicObject,
}

impl Registrations {
    pub fn new(client: &Client, name: &str, overlap: Duration) -> Self {
        let resources = [
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
        ];
        Self {
            apis: resources.map(|resource| Api::all_with(client.clone(), &resource)),
            name: name.to_owned(),
            overlap,
            current: Vec::new(),
            others: Vec::new(),
        }
    }

    pub fn changes(&self) -> impl Iterator<Item = Changes> {
        self.apis
            .iter()
            .map(|api| keeper::changes(api.clone(), &self.name))
    }

    pub async fn read(&mut self) -> Result<(), SyncError> {
        let mut current = Vec::new();
        for api in &self.apis {
            match call(api.get_opt(&self.name)).await? {
                Some(object) => current.push(Registration {
                    api: api.clone(),
                    object,
                }),
                None if current.is_empty() => {
                    return Err(SyncError::NotRegistered(self.name.clone()));
                }
                None => {}
            }
        }
        self.current = current;
        Ok(())
    }

    /// Returns the CA certificates in each webhook's `caBundle`.
    pub fn bundles(&self) -> impl Iterator<Item = Vec<CaCert>> {
        self.current
            .iter()
            .flat_map(Registration::webhooks)
            .map(bundle_of)
    }

    /// Whether the API server would accept the certificate `chain` for every webhook that it calls through a Service.
    pub fn trust(&self, chain: &[CertificateDer<'_>]) -> bool {
        self.current
            .iter()
            .flat_map(Registration::webhooks)
            .all(|webhook| {
                let service = &webhook["clientConfig"]["service"];
                let host = service["name"].as_str().zip(service["namespace"].as_str());
                host.is_none_or(|(name, namespace)| {
                    trust::may_accept(
                        &bundle_of(webhook),
                        chain,
                        &format!("{name}.{namespace}.svc"),
                    )
                })
            })
    }

    /// Makes the next [`Self::publish`] remove from the `caBundle` a CA that no replica uses any more.
    pub fn retire(&mut self, ca: CaCert) {
        self.others.retain(|(other, _)| *other != ca);
        self.others.push((ca, Instant::now()));
    }

    /// Writes this replica's CAs into every `caBundle`. It fails with 409 if a webhook configuration has changed since
    /// it was read, so an older bundle never replaces a newer bundle.
    pub async fn publish(&mut self, own: &[CaCert]) -> Result<(), SyncError> {
        let now = Instant::now();
        let present = Vec::from_iter(self.bundles().flatten());
        self.others
            .retain(|(ca, _)| present.contains(ca) && !own.contains(ca));
        for ca in present {
            if !own.contains(&ca) && !self.others.iter().any(|(known, _)| *known == ca) {
                self.others.push((ca, now + self.overlap));
            }
        }
        let staying = self
            .others
            .iter()
            .filter(|(_, until)| *until > now)
            .map(|(ca, _)| ca);
        let wanted: Vec<&CaCert> = own.iter().chain(staying).collect();
        // Accept the CAs in any order. Otherwise replicas that each put their own CA first would never agree.
        let is_right = |bundle: Vec<CaCert>| {
            own.iter().all(|ca| bundle.contains(ca)) && bundle.iter().all(|ca| wanted.contains(&ca))
        };
        for registration in &mut self.current {
            if !registration.webhooks().map(bundle_of).all(is_right) {
                registration
                    .set_bundle(&CaCert::to_bundle(wanted.iter().copied()))
                    .await?;
            }
        }
        for registration in &mut self.current {
            registration.disown_bundle().await?;
        }
        Ok(())
    }
}

fn bundle_of(webhook: &Value) -> Vec<CaCert> {
    let encoded = webhook["clientConfig"]["caBundle"]
        .as_str()
        .unwrap_or_default();
    CaCert::parse_bundle(&BASE64_STANDARD.decode(encoded).unwrap_or_default())
}

impl Registration {
    fn webhooks(&self) -> impl Iterator<Item = &Value> {
        self.object.data["webhooks"]
            .as_array()
            .into_iter()
            .flatten()
    }

    async fn set_bundle(&mut self, bundle: &str) -> Result<(), ClusterError> {
        let encoded = BASE64_STANDARD.encode(bundle);
        let entry = |webhook: &Value| json!({"name": webhook["name"], "clientConfig": {"caBundle": encoded}});
        self.patch(json!({"webhooks": Value::from_iter(self.webhooks().map(entry))}))
            .await?;
        tracing::info!(
            registration = self.object.name_any(),
            "published the CA bundle"
        );
        Ok(())
    }

    /// Removes the `managedFields` entries of arnhook and cert-manager from the webhook configuration. A Helm 4 upgrade
    /// fails part way through if another field manager owns the `caBundle`.
    async fn disown_bundle(&mut self) -> Result<(), ClusterError> {
        let mut managers = self.object.managed_fields().to_vec();
        managers.retain(|entry| {
            !entry
                .manager
                .as_ref()
                .is_some_and(|name| name == FIELD_MANAGER || name.ends_with("cainjector"))
        });
        // The API server ignores a patch that sets `managedFields` to an empty list, so do not send one.
        if managers.is_empty() || managers.len() == self.object.managed_fields().len() {
            return Ok(());
        }
        self.patch(json!({"metadata": {"managedFields": managers}}))
            .await
    }

    async fn patch(&mut self, mut patch: Value) -> Result<(), ClusterError> {
        patch["metadata"]["resourceVersion"] = json!(self.object.resource_version());
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            ..PatchParams::default()
        };
        self.object = call(self.api.patch(
            &self.object.name_any(),
            &params,
            &Patch::Strategic(patch),
        ))
        .await?;
        Ok(())
    }
}
