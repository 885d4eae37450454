//! Handles a serving certificate that the user supplies in files. It checks that the webhook configurations trust the
//! certificate, and adds its CA to their `caBundle` if `--tls-ca` is given.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;

use super::ServingCert;
use super::keeper::{Changes, Keeper, LONGEST_TICK, SyncError};
use super::registrations::{LONGEST_OVERLAP, Registrations};

pub struct Brought {
    registrations: Registrations,
    cert: Arc<ServingCert>,
}

impl Brought {
    /// Creates the sync state, and makes the replica unready until the `caBundle` has been checked for the first time.
    pub fn new(client: &kube::Client, registration: &str, cert: Arc<ServingCert>) -> Self {
        cert.set_trusted(false);
        Self {
            registrations: Registrations::new(client, registration, LONGEST_OVERLAP),
            cert,
        }
    }
}

impl Keeper for Brought {
    fn changes(&self) -> Vec<Changes> {
        let reloads = futures::stream::unfold(self.cert.clone(), async |cert| {
            cert.reloaded.notified().await;
            Some(((), cert))
        });
        self.registrations
            .changes()
            .chain([reloads.boxed()])
            .collect()
    }

    fn tick(&self) -> Duration {
        LONGEST_TICK
    }

    async fn sync(&mut self) -> Result<(), SyncError> {
        let read = self.registrations.read().await;
        match &read {
            Err(SyncError::NotRegistered(_)) => self.cert.set_trusted(false),
            // If RBAC forbids reading the webhook configurations, assume that they trust the certificate.
            Err(SyncError::Cluster(error)) if error.code() == Some(403) => {
                self.cert.set_trusted(true)
            }
            _ => {}
        }
        read?;
        let (chain, cas) = self.cert.chain_and_cas();
        let published = if cas.is_empty() {
            Ok(())
        } else {
            self.registrations.publish(&cas).await
        };
        if !published.as_ref().is_err_and(SyncError::is_conflict) {
            self.cert.set_trusted(self.registrations.trust(&chain));
        }
        published
    }
}
