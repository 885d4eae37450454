//! The loop that keeps a replica's serving certificate and the `caBundle` of the webhook configurations consistent. It
//! runs both for a certificate that arnhook issues and for a certificate from files.

use std::fmt::Debug;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use super::TlsError;
use super::ca_secret::ForeignSecret;
use crate::cluster::ClusterError;

/// The longest wait between two syncs of the serving certificate and the `caBundle`, if nothing has changed.
pub const LONGEST_TICK: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum SyncError {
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

impl SyncError {
    /// Whether a write failed with 409 Conflict, which usually means that another replica wrote first.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Cluster(error) if error.code() == Some(409))
    }
}

pub type Changes = BoxStream<'static, ()>;

pub trait Keeper {
    /// Returns streams of the changes that trigger an immediate sync of the certificate and the `caBundle`.
    fn changes(&self) -> Vec<Changes>;

    fn tick(&self) -> Duration;

    fn sync(&mut self) -> impl Future<Output = Result<(), SyncError>> + Send;
}

pub async fn run(mut keeper: impl Keeper) {
    let mut changes = stream::select_all(keeper.changes()).ready_chunks(16);
    let mut last_error = None;
    loop {
        let wait = match keeper.sync().await {
            Ok(()) => {
                last_error = None;
                keeper.tick()
            }
            Err(error) if error.is_conflict() => Duration::from_millis(50),
            Err(error) => {
                let error = error.to_string();
                if last_error.replace(error.clone()).as_ref() != Some(&error) {
                    tracing::warn!(
                        error,
                        "could not sync the webhook's serving certificate and caBundle; trying again"
                    );
                }
                keeper.tick().min(Duration::from_secs(1))
            }
        };
        drop(tokio::time::timeout(wait, changes.next()).await);
    }
}

/// Returns a stream that yields whenever the named object changes. If the watch fails, the periodic sync still runs.
pub fn changes<K>(api: Api<K>, name: &str) -> Changes
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    watcher(api, config).default_backoff().map(drop).boxed()
}
