//! Watches the cluster's objects, and keeps in memory only the fields that are needed to compare them with AWS.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use kube::api::ApiResource;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::cluster::{self, crds};
use crate::kinds::Kind;
use crate::text::root_cause;

enum Objects<T> {
    NotAskedYet,
    /// No attempt to list the objects of this kind has succeeded yet.
    Unreadable,
    /// The CRD is not installed.
    NotServed,
    /// The objects of this kind, by namespace and name.
    Listed(BTreeMap<(String, String), Arc<T>>),
}

pub struct Inventory<T> {
    client: Client,
    kinds: Vec<watch::Receiver<Objects<T>>>,
    interval: Duration,
    /// The tasks that run the Kubernetes watches. Dropping the tasks ends the watches.
    watches: JoinSet<()>,
}

impl<T: Send + Sync + 'static> Inventory<T> {
    pub fn new(client: &Client, interval: Duration) -> Self {
        Self {
            client: client.clone(),
            kinds: Vec::new(),
            interval,
            watches: JoinSet::new(),
        }
    }

    /// Starts to watch one kind of object, and stores what `read` returns for each object. Objects for which it returns
    /// `None` are left out. `read` is given the kind in the API version that the cluster serves.
    pub fn watch<K>(
        &mut self,
        kind: Kind,
        read: impl Fn(Kind, &K) -> Option<T> + Send + Sync + 'static,
    ) where
        K: Resource<DynamicType = ApiResource> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let (objects, receiver) = watch::channel(Objects::NotAskedYet);
        self.kinds.push(receiver);
        let client = self.client.clone();
        let rest = self.interval / 2;
        self.watches.spawn(async move {
            loop {
                match crds::served(&client, kind).await {
                    Ok(Some(kind)) => {
                        let api = Api::all_with(client.clone(), &cluster::resource(kind));
                        keep_up(kind, api, |object| read(kind, object), &objects).await;
                    }
                    Ok(None) => {
                        objects.send_replace(Objects::NotServed);
                        crds::until_defined(&client, kind).await;
                    }
                    Err(error) => note_failure(kind, &error, &objects),
                }
                tokio::time::sleep(rest).await;
            }
        });
    }

    /// Waits until the API server has answered the first request for each watched kind, or one watch interval has
    /// passed.
    pub async fn first_answers(&mut self) {
        let answers = self.kinds.iter_mut().map(async |kind| {
            drop(
                kind.wait_for(|objects| !matches!(objects, Objects::NotAskedYet))
                    .await,
            );
        });
        drop(tokio::time::timeout(self.interval, join_all(answers)).await);
    }

    /// Returns the objects of every kind that has been listed. A kind that arnhook may not list does not block the
    /// others.
    pub fn snapshot(&self) -> Vec<Arc<T>> {
        let mut all = Vec::new();
        for kind in &self.kinds {
            if let Objects::Listed(objects) = &*kind.borrow() {
                all.extend(objects.values().cloned());
            }
        }
        all
    }

    /// Returns whether every watched kind of object has been listed, or is known not to be installed.
    pub fn is_complete(&self) -> bool {
        (self.kinds.iter())
            .all(|kind| matches!(*kind.borrow(), Objects::Listed(_) | Objects::NotServed))
    }

    /// Returns whether no kind of object has been listed yet, although at least one kind may be installed.
    pub fn is_blind(&self) -> bool {
        let any = |is: fn(&Objects<T>) -> bool| self.kinds.iter().any(|kind| is(&kind.borrow()));
        !any(|objects| matches!(objects, Objects::Listed(_)))
            && any(|objects| !matches!(objects, Objects::NotServed))
    }
}

/// Keeps `objects` up to date from a Kubernetes watch. Returns when the API server no longer serves the kind.
async fn keep_up<K, T>(
    kind: Kind,
    api: Api<K>,
    read: impl Fn(&K) -> Option<T>,
    objects: &watch::Sender<Objects<T>>,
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
    let config = watcher::Config::default().page_size(cluster::SMALL_PAGE);
    let mut events = pin!(watcher::watcher(api, config).default_backoff());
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
            Err(
                watcher::Error::InitialListFailed(kube::Error::Api(status))
                | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
            ) if status.code == 404 => {
                objects.send_replace(Objects::NotServed);
                break;
            }
            Err(error) => note_failure(kind, &error, objects),
        }
    }
}

fn note_failure<T>(
    kind: Kind,
    error: &(dyn std::error::Error + 'static),
    objects: &watch::Sender<Objects<T>>,
) {
    let (group, _) = kind.group_and_version();
    tracing::warn!(
        group,
        resource = kind.plural(),
        error = root_cause(error),
        "could not watch this kind of object in the Kubernetes API"
    );
    if !matches!(*objects.borrow(), Objects::Listed(_)) {
        objects.send_replace(Objects::Unreadable);
    }
}
