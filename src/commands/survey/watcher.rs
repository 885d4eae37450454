//! Reads what the watcher's Lease says about the watcher.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{Api, Client};

use super::Server;
use crate::cluster::{ClusterError, call};

/// The holder renews its Lease every two seconds. The rest of this time allows for a user's clock that is off.
const SILENCE_OF_A_DEAD_WATCHER: SignedDuration = SignedDuration::from_mins(1);

pub struct WatcherReport {
    /// The Lease is `None` if no replica holds it.
    lease: Result<Option<Lease>, ClusterError>,
}

impl WatcherReport {
    pub async fn read(client: &Client, server: &Server) -> Self {
        let api: Api<Lease> = Api::namespaced(client.clone(), &server.namespace);
        let is_held = |lease: &Lease| {
            lease.spec.as_ref().is_some_and(|spec| {
                let silence = spec
                    .renew_time
                    .as_ref()
                    .map(|time| Timestamp::now().duration_since(time.0));
                spec.holder_identity.is_some()
                    && silence.is_some_and(|silence| silence < SILENCE_OF_A_DEAD_WATCHER)
            })
        };
        Self {
            lease: call(api.get_opt(&server.lease))
                .await
                .map(|lease| lease.filter(is_held)),
        }
    }

    pub fn is_known_to_be_down(&self) -> bool {
        matches!(self.lease, Ok(None))
    }
}
