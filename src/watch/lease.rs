//! Leader election through a Kubernetes Lease, so that only one replica runs the watcher at a time.
//!
//! No crate fits. kube-leader-election needs an older kube. kube-lease-manager creates its Lease with a POST, which
//! RBAC cannot restrict to one name. It also renews without a `resourceVersion`, and judges expiry by the holder's
//! clock, so two replicas could rebind at once.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::last_sweep::{LAST_SWEEPS_ANNOTATION, LastSweeps};
use crate::cluster::{self, ClusterError, call};
use crate::sync::lock;

const DURATION_SECONDS: u8 = 15;
/// How long after its last renewal the Lease holder stops acting. This is well before another replica may take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub struct Leadership {
    api: Api<Lease>,
    name: String,
    identity: String,
    /// The Lease's last seen `resourceVersion`, and when it was first seen. Expiry is judged by this replica's clock,
    /// not by the holder's.
    observed: Option<(Option<String>, Instant)>,
    renewed: Instant,
    /// The results of the watcher's last passes, which each renewal writes into an annotation on the Lease.
    pub last_sweeps: Arc<Mutex<LastSweeps>>,
}

impl Leadership {
    pub fn new(client: &Client, namespace: &str, name: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "arnhook".to_owned());
        Self {
            api: Api::namespaced(client.clone(), namespace),
            name: name.to_owned(),
            identity: format!("{host}-{:08x}", fastrand::u32(..)),
            observed: None,
            renewed: Instant::now(),
            last_sweeps: Arc::default(),
        }
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    pub async fn acquire(&mut self) {
        *lock(&self.last_sweeps) = LastSweeps::default();
        let mut has_warned = false;
        loop {
            match self.try_to_hold().await {
                Ok(true) => return,
                Err(error)
                    if error.code() != Some(409) && !std::mem::replace(&mut has_warned, true) =>
                {
                    tracing::warn!(
                        error = error.to_string(),
                        "could not take the Lease; trying again"
                    );
                }
                _ => {}
            }
            sleep(RETRY).await;
        }
    }

    /// Keeps renewing the Lease. Returns when another replica has taken it, or it could not be renewed in time.
    pub async fn hold(&mut self) {
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep(RETRY).await;
                self.try_to_hold().await
            };
            if let Err(_) | Ok(Ok(false)) = timeout_at(deadline, renewal).await {
                return;
            }
        }
    }

    /// Releases the Lease, so that another replica can take over at once. If this fails, the takeover waits for expiry.
    pub async fn release(&self) {
        let release = async {
            let mut lease = self.api.get(&self.name).await?;
            if lease
                .spec
                .get_or_insert_default()
                .holder_identity
                .take_if(|holder| *holder == self.identity)
                .is_some()
            {
                self.api
                    .replace(&self.name, &PostParams::default(), &lease)
                    .await?;
            }
            Ok::<(), kube::Error>(())
        };
        drop(timeout(RETRY, release).await);
    }

    async fn try_to_hold(&mut self) -> Result<bool, ClusterError> {
        let started = Instant::now();
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION_SECONDS.into()),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        match call(self.api.get_opt(&self.name)).await? {
            Some(lease) if self.is_held_by_another(&lease) => return Ok(false),
            Some(mut lease) => {
                let last_sweeps =
                    serde_json::to_string(&*lock(&self.last_sweeps)).unwrap_or_default();
                lease
                    .annotations_mut()
                    .insert(LAST_SWEEPS_ANNOTATION.to_owned(), last_sweeps);
                call(
                    self.api
                        .replace(&self.name, &PostParams::default(), &Lease { spec, ..lease }),
                )
                .await?
            }
            None => {
                let metadata = ObjectMeta {
                    name: Some(self.name.clone()),
                    ..ObjectMeta::default()
                };
                cluster::create_named(&self.api, &Lease { metadata, spec }).await?
            }
        };
        self.renewed = started;
        Ok(true)
    }

    fn is_held_by_another(&mut self, lease: &Lease) -> bool {
        let version = lease.resource_version();
        self.observed.take_if(|(seen, _)| *seen != version);
        let (_, since) = self
            .observed
            .get_or_insert_with(|| (version, Instant::now()));
        let holder = lease
            .spec
            .as_ref()
            .and_then(|spec| spec.holder_identity.as_deref());
        holder.is_some_and(|holder| !holder.is_empty() && holder != self.identity)
            && since.elapsed() < Duration::from_secs(DURATION_SECONDS.into())
    }
}
