//! Keeping the shared CA, the `caBundle` and this replica's certificate in step.
//!
//! There is no leader. The Secret is the one truth, every write names the version it replaces, and a
//! replica serves from a CA only after it has seen that CA in the registrations.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::stream::{self, BoxStream, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DynamicObject, ObjectMeta, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::authority::{Authority, CaCert};
use super::ca_secret::{ForeignSecret, SharedCa};
use super::registrations::{self, Registration};
use super::{ServingCert, TlsError, unix_seconds};
use crate::cluster::{self, ClusterError, call};
use crate::metrics::Metrics;

pub struct Settings {
    pub namespace: String,
    pub service: String,
    pub secret: String,
    pub registration: String,
    pub ca_lifetime: Duration,
    pub cert_lifetime: Duration,
}

impl Settings {
    /// Time for every API server to see a new bundle.
    fn settle(&self) -> Duration {
        (self.ca_lifetime / 15).min(Duration::from_secs(15))
    }

    /// Time for every other replica to move to a new CA, once this one has.
    fn overlap(&self) -> Duration {
        (self.ca_lifetime / 4).min(Duration::from_hours(1))
    }

    fn tick(&self) -> Duration {
        (self.ca_lifetime.min(self.cert_lifetime) / 20)
            .clamp(Duration::from_millis(50), Duration::from_secs(10))
    }
}

#[derive(Debug, thiserror::Error)]
enum SyncError {
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot use the Secret {0}: {1}")]
    Secret(String, ForeignSecret),
    #[error(
        "the MutatingWebhookConfiguration {0} does not exist; install it, or set --registration"
    )]
    NotRegistered(String),
}

struct Serving {
    from: Authority,
    since: Instant,
    expires: SystemTime,
}

pub struct Manager {
    settings: Settings,
    secrets: Api<Secret>,
    registration_apis: [Api<DynamicObject>; 2],
    cert: Arc<ServingCert>,
    metrics: Arc<Metrics>,
    serving: Option<Serving>,
    /// The newest CA, and when we first saw it in every registration.
    published: Option<(CaCert, Instant)>,
}

impl Manager {
    pub fn new(
        client: &Client,
        settings: Settings,
        cert: Arc<ServingCert>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let secrets = Api::namespaced(client.clone(), &settings.namespace);
        let registration_apis = registrations::apis(client);
        Self {
            settings,
            secrets,
            registration_apis,
            cert,
            metrics,
            serving: None,
            published: None,
        }
    }

    pub async fn run(mut self) {
        let [mutating, validating] = self
            .registration_apis
            .clone()
            .map(|api| changes(api, &self.settings.registration));
        let secret = changes(self.secrets.clone(), &self.settings.secret);
        let mut changes = stream::select_all([mutating, validating, secret]).ready_chunks(16);
        let mut last_error = None;
        loop {
            // Renewal needs no API server, so it goes on through an outage.
            let result = self
                .sync()
                .await
                .and(self.renew_if_due().map_err(SyncError::from));
            let wait = match result {
                Ok(()) => {
                    last_error = None;
                    self.settings.tick()
                }
                // Another replica was first.
                Err(SyncError::Cluster(error)) if error.code() == Some(409) => {
                    Duration::from_millis(50)
                }
                Err(error) => {
                    let error = error.to_string();
                    if last_error.replace(error.clone()).as_ref() != Some(&error) {
                        tracing::warn!(
                            error,
                            "could not keep the certificates in step; trying again"
                        );
                    }
                    self.settings.tick().min(Duration::from_secs(1))
                }
            };
            drop(tokio::time::timeout(wait, changes.next()).await);
        }
    }

    async fn sync(&mut self) -> Result<(), SyncError> {
        // Read before the Secret, so that the bundle we make from it is no older than theirs.
        let [mutating, validating] = &self.registration_apis;
        let name = &self.settings.registration;
        let Some(mutating) = Registration::read(mutating, name).await? else {
            self.cert.set_trusted(false);
            return Err(SyncError::NotRegistered(name.clone()));
        };
        let mut registrations = vec![mutating];
        registrations.extend(Registration::read(validating, name).await?);

        let result = self.publish_and_adopt(&mut registrations).await;
        if !matches!(&result, Err(SyncError::Cluster(error)) if error.code() == Some(409)) {
            self.cert.set_trusted(self.is_trusted_by(&registrations));
        }
        result
    }

    async fn publish_and_adopt(
        &mut self,
        registrations: &mut [Registration],
    ) -> Result<(), SyncError> {
        let shared = self.shared_ca(registrations).await?;
        self.metrics
            .certificate_expiry("ca", unix_seconds(shared.current.cert.expires));
        let bundle = CaCert::to_bundle(shared.trusted());
        for registration in &mut *registrations {
            registration.publish(&bundle).await?;
        }
        self.published
            .take_if(|(cert, _)| *cert != shared.current.cert);
        let (_, published_at) = *self
            .published
            .get_or_insert_with(|| (shared.current.cert.clone(), Instant::now()));
        let is_current = self
            .serving
            .as_ref()
            .is_some_and(|serving| serving.from == shared.current);
        // With nothing trusted to serve meanwhile, waiting would protect nobody.
        if !is_current
            && (published_at.elapsed() >= self.settings.settle()
                || !self.is_trusted_by(registrations))
        {
            self.serve_from(shared.current, Instant::now())?;
        }
        Ok(())
    }

    fn is_trusted_by(&self, registrations: &[Registration]) -> bool {
        let mut bundles = registrations.iter().flat_map(Registration::bundles);
        self.serving
            .as_ref()
            .is_some_and(|serving| bundles.all(|bundle| bundle.contains(&serving.from.cert)))
    }

    /// The Secret's contents, after making, replacing or retiring a CA if that is due.
    async fn shared_ca(&self, registrations: &[Registration]) -> Result<SharedCa, SyncError> {
        let name = &self.settings.secret;
        let secret = call(self.secrets.get_opt(name)).await?;
        let stored = secret.as_ref().map(SharedCa::read).transpose();
        let stored = stored
            .map_err(|error| SyncError::Secret(name.clone(), error))?
            .flatten();
        let wanted = self
            .wanted(stored.as_ref(), registrations)
            .map_err(TlsError::from)?;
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
            "stored the CA"
        );
        Ok(wanted)
    }

    fn wanted(
        &self,
        stored: Option<&SharedCa>,
        registrations: &[Registration],
    ) -> Result<SharedCa, rcgen::Error> {
        let lifetime = self.settings.ca_lifetime;
        let Some(stored) = stored else {
            // Replicas are still serving from the CA that was lost, so it stays trusted for now.
            let in_use = registrations
                .iter()
                .flat_map(Registration::bundles)
                .flatten();
            let ours = self.serving.iter().map(|serving| serving.from.cert.clone());
            return Ok(SharedCa::new(
                Authority::generate(lifetime)?,
                in_use.chain(ours),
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

/// Wakes the loop when the object changes. If the watch fails, the loop's timer still comes round.
fn changes<K>(api: Api<K>, name: &str) -> BoxStream<'static, ()>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    watcher(api, config).default_backoff().map(drop).boxed()
}
