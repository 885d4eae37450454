//! The `caBundle` of our webhook configurations.
//!
//! Replicas with different CAs serve side by side while `certificates.mode` changes. So each adds its own CA to the
//! bundle, and takes out another's only once that rollout must be over.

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

/// Time for every other replica to move to a new CA, once this one has.
pub const LONGEST_OVERLAP: Duration = Duration::from_hours(1);

pub struct Registrations {
    /// The mutating kind, then the validating one.
    apis: [Api<DynamicObject>; 2],
    name: String,
    overlap: Duration,
    /// As last read or written.
    current: Vec<Registration>,
    /// The CAs in the bundle that are not this replica's, each with the time at which it may be taken out.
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

    /// What each webhook trusts.
    pub fn bundles(&self) -> impl Iterator<Item = Vec<CaCert>> {
        self.current
            .iter()
            .flat_map(Registration::webhooks)
            .map(bundle_of)
    }

    /// Whether each webhook that is called through a Service would accept `chain`.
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

    /// Has the next [`Self::publish`] take out a CA that no replica serves from any more.
    pub fn retire(&mut self, ca: CaCert) {
        self.others.retain(|(other, _)| *other != ca);
        self.others.push((ca, Instant::now()));
    }

    /// Fails with 409 if one has changed since it was read, so an older bundle never replaces a newer one.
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
        // In whatever order, or replicas that each put their own first would never agree.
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

    /// Helm 4 stops half way through an upgrade at a `caBundle` that has an owner, be that we or cert-manager.
    async fn disown_bundle(&mut self) -> Result<(), ClusterError> {
        let mut managers = self.object.managed_fields().to_vec();
        managers.retain(|entry| {
            !entry
                .manager
                .as_ref()
                .is_some_and(|name| name == FIELD_MANAGER || name.ends_with("cainjector"))
        });
        // An empty list would leave them as they are.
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
