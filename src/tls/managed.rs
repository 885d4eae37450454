//! Manages the CA that the replicas share, the webhooks' `caBundle`, and this replica's serving certificate.
//!
//! There is no leader. The CA's Secret is the source of truth, and every update carries the `resourceVersion` that it
//! replaces. A replica serves a certificate from a CA only after it has seen that CA in the webhook configurations.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::Instant;

use super::authority::{Authority, CaCert};
use super::ca_secret::SharedCa;
use super::keeper::{self, Changes, Keeper, LONGEST_TICK, SyncError};
use super::registrations::{LONGEST_OVERLAP, Registrations};
use super::{ServingCert, TlsError, unix_seconds};
use crate::cluster::{self, call};
use crate::metrics::Metrics;

pub struct ManagedSettings {
    pub namespace: String,
    pub service: String,
    pub secret: String,
    pub registration: String,
    pub ca_lifetime: Duration,
    pub cert_lifetime: Duration,
}

impl ManagedSettings {
    /// Returns how long to wait for every API server to see a new `caBundle`, before serving from the new CA.
    fn settle(&self) -> Duration {
        (self.ca_lifetime / 15).min(Duration::from_secs(15))
    }

    fn overlap(&self) -> Duration {
        (self.ca_lifetime / 4).min(LONGEST_OVERLAP)
    }
}

struct Serving {
    from: Authority,
    since: Instant,
    expires: SystemTime,
}

pub struct Manager {
    settings: ManagedSettings,
    secrets: Api<Secret>,
    registrations: Registrations,
    /// The CA certificates that the shared CA's Secret held when it was last read.
    trusted: Vec<CaCert>,
    cert: Arc<ServingCert>,
    metrics: Arc<Metrics>,
    serving: Option<Serving>,
    /// The newest CA, and when this replica first saw it in the `caBundle` of every webhook configuration.
    published: Option<(CaCert, Instant)>,
}

impl Keeper for Manager {
    fn changes(&self) -> Vec<Changes> {
        let secret = keeper::changes(self.secrets.clone(), &self.settings.secret);
        self.registrations.changes().chain([secret]).collect()
    }

    fn tick(&self) -> Duration {
        (self.settings.ca_lifetime.min(self.settings.cert_lifetime) / 20)
            .clamp(Duration::from_millis(50), LONGEST_TICK)
    }

    async fn sync(&mut self) -> Result<(), SyncError> {
        // Renewing the serving certificate needs no API server, so renew even if the sync with the cluster fails.
        self.sync_with_cluster()
            .await
            .and(self.renew_if_due().map_err(SyncError::from))
    }
}

impl Manager {
    pub fn new(
        client: &Client,
        settings: ManagedSettings,
        cert: Arc<ServingCert>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let secrets = Api::namespaced(client.clone(), &settings.namespace);
        Self {
            registrations: Registrations::new(client, &settings.registration, settings.overlap()),
            trusted: Vec::new(),
            settings,
            secrets,
            cert,
            metrics,
            serving: None,
            published: None,
        }
    }

    async fn sync_with_cluster(&mut self) -> Result<(), SyncError> {
        // Read the webhook configurations before the CA's Secret, so that a `caBundle` built from the Secret is never
        // older than the `caBundle` that it replaces.
        let read = self.registrations.read().await;
        if matches!(read, Err(SyncError::NotRegistered(_))) {
            self.cert.set_trusted(false);
        }
        read?;
        let result = self.publish_and_adopt().await;
        if !result.as_ref().is_err_and(SyncError::is_conflict) {
            self.cert.set_trusted(self.is_trusted());
        }
        result
    }

    async fn publish_and_adopt(&mut self) -> Result<(), SyncError> {
        let shared = match (self.shared_ca().await, &self.serving) {
            // An old replica loses access to the CA's Secret when the chart's `certificates.mode` changes. It must
            // serve until the new replicas are ready, so it puts its own CA back in the `caBundle`.
            (Err(error), Some(serving)) if !error.is_conflict() && !self.is_trusted() => {
                self.registrations
                    .publish(std::slice::from_ref(&serving.from.cert))
                    .await?;
                return Err(error);
            }
            (shared, _) => shared?,
        };
        self.metrics
            .certificate_expiry("ca", unix_seconds(shared.current.cert.expires));
        let was_trusted = std::mem::replace(&mut self.trusted, shared.trusted().cloned().collect());
        for ca in was_trusted
            .into_iter()
            .filter(|ca| !self.trusted.contains(ca))
        {
            self.registrations.retire(ca);
        }
        self.registrations.publish(&self.trusted).await?;
        self.published
            .take_if(|(cert, _)| *cert != shared.current.cert);
        let (_, published_at) = *self
            .published
            .get_or_insert_with(|| (shared.current.cert.clone(), Instant::now()));
        let is_current = self
            .serving
            .as_ref()
            .is_some_and(|serving| serving.from == shared.current);
        // Switch to the new CA without waiting if the current serving certificate is not trusted anyway.
        if !is_current && (published_at.elapsed() >= self.settings.settle() || !self.is_trusted()) {
            self.serve_from(shared.current, Instant::now())?;
        }
        Ok(())
    }

    fn is_trusted(&self) -> bool {
        let mut bundles = self.registrations.bundles();
        self.serving
            .as_ref()
            .is_some_and(|serving| bundles.all(|bundle| bundle.contains(&serving.from.cert)))
    }

    /// Returns the CAs in the shared Secret, after creating, rotating or removing a CA if that is due.
    async fn shared_ca(&self) -> Result<SharedCa, SyncError> {
        let name = &self.settings.secret;
        let secret = call(self.secrets.get_opt(name)).await?;
        let stored = secret.as_ref().map(SharedCa::read).transpose();
        let stored = stored
            .map_err(|error| SyncError::Secret(name.clone(), error))?
            .flatten();
        let wanted = self.wanted(stored.as_ref()).map_err(TlsError::from)?;
        if stored.as_ref() == Some(&wanted) {
            return Ok(wanted);
        }
        let data = Some(wanted.to_data());
        if let Some(secret) = secret {
            call(
                self.secrets
                    .replace(name, &PostParams::default(), &Secret { data, ..secret }),
            )
            .await?;
        } else {
            let metadata = ObjectMeta {
                name: Some(name.clone()),
                ..ObjectMeta::default()
            };
            cluster::create_named(
                &self.secrets,
                &Secret {
                    metadata,
                    data,
                    ..Secret::default()
                },
            )
            .await?;
        }
        tracing::info!(
            secret = name,
            previous_cas = wanted.previous.len(),
            "stored the webhook's CA in its Secret"
        );
        Ok(wanted)
    }

    fn wanted(&self, stored: Option<&SharedCa>) -> Result<SharedCa, rcgen::Error> {
        let lifetime = self.settings.ca_lifetime;
        let Some(stored) = stored else {
            // The Secret is missing or damaged. Replicas still serve from the lost CA, so keep trusting it for now.
            let in_use = self.registrations.bundles().flatten();
            let own_ca = self.serving.iter().map(|serving| serving.from.cert.clone());
            return Ok(SharedCa::new(
                Authority::generate(lifetime)?,
                in_use.chain(own_ca),
            ));
        };
        if stored.current.cert.expires < SystemTime::now() + lifetime / 3 {
            return Ok(SharedCa::new(
                Authority::generate(lifetime)?,
                stored.trusted().cloned(),
            ));
        }
        let all_have_moved = |serving: &Serving| {
            serving.from == stored.current && serving.since.elapsed() > self.settings.overlap()
        };
        let previous = if self.serving.as_ref().is_some_and(all_have_moved) {
            &[]
        } else {
            &stored.previous[..]
        };
        Ok(SharedCa::new(
            stored.current.clone(),
            previous.iter().cloned(),
        ))
    }

    fn renew_if_due(&mut self) -> Result<(), TlsError> {
        let due = SystemTime::now() + self.settings.cert_lifetime / 2;
        match &self.serving {
            Some(serving) if serving.expires < due.min(serving.from.cert.expires) => {
                self.serve_from(serving.from.clone(), serving.since)
            }
            _ => Ok(()),
        }
    }

    fn serve_from(&mut self, from: Authority, since: Instant) -> Result<(), TlsError> {
        let host = format!("{}.{}.svc", self.settings.service, self.settings.namespace);
        let (cert, key) = from.issue(
            &[format!("{host}.cluster.local"), host],
            self.settings.cert_lifetime,
        )?;
        let expires = self
            .cert
            .install(cert.as_bytes(), key.as_bytes(), &self.metrics)?;
        tracing::info!(
            expires = humantime::format_rfc3339_seconds(expires).to_string(),
            "issued a serving certificate"
        );
        self.serving = Some(Serving {
            from,
            since,
            expires,
        });
        Ok(())
    }
}
