//! The cluster's objects, cut down to what a sweep needs.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::kinds::Kind;
use crate::text::root_cause;

const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// By namespace and name. `None` until they have been listed.
type Objects<T> = Option<BTreeMap<(String, String), Arc<T>>>;

pub struct Inventory<T> {
    kinds: Vec<watch::Receiver<Objects<T>>>,
    patience: Duration,
    /// Dropping these ends the watches.
    watches: JoinSet<()>,
}

impl<T: Send + Sync + 'static> Inventory<T> {
    pub fn new(interval: Duration) -> Self {
        Self {
            kinds: Vec::new(),
            patience: interval,
            watches: JoinSet::new(),
        }
    }

    /// Keeps what `read` makes of each object, and nothing of the others.
    pub fn watch<K>(
        &mut self,
        kind: Kind,
        api: Api<K>,
        read: impl Fn(&K) -> Option<T> + Send + Sync + 'static,
    ) where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let (sender, receiver) = watch::channel(None);
        self.kinds.push(receiver);
        self.watches.spawn(keep_up(
            kind,
            api,
            read,
            sender,
            self.patience.min(LONGEST_RETRY),
        ));
    }

    /// `None` if they have not been listed yet.
    pub async fn snapshot(&self) -> Option<Vec<Arc<T>>> {
        let mut all = Vec::new();
        for mut kind in self.kinds.iter().cloned() {
            let listed = tokio::time::timeout(self.patience, kind.wait_for(Option::is_some))
                .await
                .ok()?
                .ok()?;
            all.extend(listed.iter().flat_map(BTreeMap::values).cloned());
        }
        Some(all)
    }
}

async fn keep_up<K, T>(
    kind: Kind,
    api: Api<K>,
    read: impl Fn(&K) -> Option<T>,
    objects: watch::Sender<Objects<T>>,
    retry: Duration,
) where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let key = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
    let entry = |object: &K| Some((key(object), Arc::new(read(object)?)));
    loop {
        let mut events = pin!(watcher::watcher(
            api.clone(),
            watcher::Config::default().page_size(100)
        ));
        let mut listing = BTreeMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listing.clear(),
                Ok(Event::InitApply(object)) => listing.extend(entry(&object)),
                Ok(Event::InitDone) => {
                    drop(objects.send_replace(Some(std::mem::take(&mut listing))))
                }
                Ok(Event::Apply(object)) => objects.send_modify(|known| {
                    let known = known.get_or_insert_default();
                    known.remove(&key(&object));
                    known.extend(entry(&object));
                }),
                Ok(Event::Delete(object)) => objects.send_modify(|known| {
                    known.get_or_insert_default().remove(&key(&object));
                }),
                // The CRD is not installed. It may be later, and then it is listed afresh.
                Err(
                    watcher::Error::InitialListFailed(kube::Error::Api(status))
                    | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
                ) if status.code == 404 => {
                    objects.send_replace(Some(BTreeMap::new()));
                    break;
                }
                Err(error) => {
                    let (group, _) = kind.group_and_version();
                    tracing::warn!(
                        group,
                        resource = kind.plural(),
                        error = root_cause(&error),
                        "could not watch"
                    );
                    tokio::time::sleep(retry).await;
                }
            }
        }
        tokio::time::sleep(retry).await;
    }
}
