//! The cluster's bindings, cut down to what a sweep needs.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::cluster;
use crate::kinds::binding::{BindingApi, Stored};

const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// By namespace and name. `None` until they have been listed.
type Bindings = Option<BTreeMap<(String, String), Arc<Stored>>>;

pub struct Inventory {
    kinds: [watch::Receiver<Bindings>; 2],
    patience: Duration,
    /// Dropping these ends the watches.
    _watches: JoinSet<()>,
}

impl Inventory {
    pub fn start(client: &Client, interval: Duration) -> Self {
        let mut watches = JoinSet::new();
        let kinds = BindingApi::ALL.map(|binding_api| {
            let (sender, receiver) = watch::channel(None);
            watches.spawn(follow(
                cluster::bindings(client, binding_api, None),
                binding_api,
                sender,
                interval.min(LONGEST_RETRY),
            ));
            receiver
        });
        Self {
            kinds,
            patience: interval,
            _watches: watches,
        }
    }

    /// The bindings that are not on their way out, or `None` if they have not been listed yet.
    pub async fn snapshot(&mut self) -> Option<Vec<Arc<Stored>>> {
        let mut all = Vec::new();
        for kind in &mut self.kinds {
            let listed = tokio::time::timeout(self.patience, kind.wait_for(Option::is_some))
                .await
                .ok()?
                .ok()?;
            all.extend(
                listed
                    .iter()
                    .flat_map(BTreeMap::values)
                    .filter(|binding| !binding.is_being_deleted)
                    .cloned(),
            );
        }
        Some(all)
    }
}

async fn follow(
    api: Api<DynamicObject>,
    binding_api: BindingApi,
    bindings: watch::Sender<Bindings>,
    retry: Duration,
) {
    let key = |object: &DynamicObject| (object.namespace().unwrap_or_default(), object.name_any());
    loop {
        let mut events = pin!(watcher::watcher(
            api.clone(),
            watcher::Config::default().page_size(100)
        ));
        let mut listing = BTreeMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listing.clear(),
                Ok(Event::InitApply(object)) => {
                    drop(listing.insert(key(&object), Arc::new(Stored::read(binding_api, &object))))
                }
                Ok(Event::InitDone) => {
                    drop(bindings.send_replace(Some(std::mem::take(&mut listing))))
                }
                Ok(Event::Apply(object)) => bindings.send_modify(|known| {
                    known
                        .get_or_insert_default()
                        .insert(key(&object), Arc::new(Stored::read(binding_api, &object)));
                }),
                Ok(Event::Delete(object)) => bindings.send_modify(|known| {
                    known.get_or_insert_default().remove(&key(&object));
                }),
                // The CRD is not installed. It may be later, and then it is listed afresh.
                Err(
                    watcher::Error::InitialListFailed(kube::Error::Api(status))
                    | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
                ) if status.code == 404 => {
                    bindings.send_replace(Some(BTreeMap::new()));
                    break;
                }
                Err(error) => {
                    tracing::warn!(
                        group = binding_api.group(),
                        error = crate::text::root_cause(&error),
                        "could not watch bindings"
                    );
                    tokio::time::sleep(retry).await;
                }
            }
        }
        tokio::time::sleep(retry).await;
    }
}
