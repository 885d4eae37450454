//! The cluster's objects, cut down to what a sweep needs.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::kinds::Kind;
use crate::text::root_cause;

enum Objects<T> {
    NotAskedYet,
    /// The first listing has failed so far.
    Unreadable,
    /// The CRD is not installed.
    NotServed,
    /// By namespace and name.
    Listed(BTreeMap<(String, String), Arc<T>>),
}

pub struct Inventory<T> {
    kinds: Vec<watch::Receiver<Objects<T>>>,
    interval: Duration,
    /// Dropping these ends the watches.
    watches: JoinSet<()>,
}

impl<T: Send + Sync + 'static> Inventory<T> {
    pub fn new(interval: Duration) -> Self {
        Self {
            kinds: Vec::new(),
            interval,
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
        let (sender, receiver) = watch::channel(Objects::NotAskedYet);
        self.kinds.push(receiver);
        self.watches
            .spawn(keep_up(kind, api, read, sender, self.interval));
    }

    /// Waits, for at most an interval, until the API server has answered about each kind.
    pub async fn first_answers(&mut self) {
        let answers = self.kinds.iter_mut().map(async |kind| {
            drop(
                kind.wait_for(|objects| !matches!(objects, Objects::NotAskedYet))
                    .await,
            );
        });
        drop(tokio::time::timeout(self.interval, join_all(answers)).await);
    }

    /// Those of the kinds that have been listed, so that one which may not be holds up no other.
    pub fn snapshot(&self) -> Vec<Arc<T>> {
        let mut all = Vec::new();
        for kind in &self.kinds {
            if let Objects::Listed(objects) = &*kind.borrow() {
                all.extend(objects.values().cloned());
            }
        }
        all
    }

    /// Whether it has listed nothing, though there may be something to list.
    pub fn is_blind(&self) -> bool {
        let any = |is: fn(&Objects<T>) -> bool| self.kinds.iter().any(|kind| is(&kind.borrow()));
        !any(|objects| matches!(objects, Objects::Listed(_)))
            && any(|objects| !matches!(objects, Objects::NotServed))
    }
}

async fn keep_up<K, T>(
    kind: Kind,
    api: Api<K>,
    read: impl Fn(&K) -> Option<T>,
    objects: watch::Sender<Objects<T>>,
    interval: Duration,
) where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let key = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
    let entry = |object: &K| Some((key(object), Arc::new(read(object)?)));
    let replace = |object: &K, with: Option<_>| {
        objects.send_modify(|known| {
            if let Objects::Listed(known) = known {
                known.remove(&key(object));
                known.extend(with);
            }
        })
    };
    loop {
        let config = watcher::Config::default().page_size(100);
        let mut events = pin!(watcher::watcher(api.clone(), config).default_backoff());
        let mut listing = BTreeMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listing.clear(),
                Ok(Event::InitApply(object)) => listing.extend(entry(&object)),
                Ok(Event::InitDone) => {
                    drop(objects.send_replace(Objects::Listed(std::mem::take(&mut listing))))
                }
                Ok(Event::Apply(object)) => replace(&object, entry(&object)),
                Ok(Event::Delete(object)) => replace(&object, None),
                // It may be installed later, and then it is listed afresh.
                Err(
                    watcher::Error::InitialListFailed(kube::Error::Api(status))
                    | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
                ) if status.code == 404 => {
                    objects.send_replace(Objects::NotServed);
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
                    if !matches!(*objects.borrow(), Objects::Listed(_)) {
                        objects.send_replace(Objects::Unreadable);
                    }
                }
            }
        }
        tokio::time::sleep(interval / 2).await;
    }
}
