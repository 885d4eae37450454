//! Reads the Kubernetes Events that arnhook's watcher and the controller have recorded for the objects.

use std::collections::BTreeSet;

use futures::future::join_all;
use k8s_openapi::api::core::v1;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::objects::{Objects, Query};
use crate::cluster::{self, ClusterError};
use crate::commands::output::warn;
use crate::kinds::Kind;
use crate::watch::{FINDING_ANNOTATION, Reason};

const WATCHER: &str = "arnhook";

#[derive(Clone, PartialEq, Serialize)]
pub struct Event {
    time: Timestamp,
    pub source: String,
    pub reason: String,
    pub message: String,
    #[serde(skip)]
    about: v1::ObjectReference,
    #[serde(skip)]
    finding: Option<String>,
}

impl Event {
    fn read(event: &v1::Event) -> Option<Self> {
        let precise = event
            .series
            .as_ref()
            .and_then(|series| series.last_observed_time.as_ref());
        let precise = precise.or(event.event_time.as_ref()).map(|time| time.0);
        let rough = event
            .last_timestamp
            .as_ref()
            .or(event.metadata.creation_timestamp.as_ref());
        let source = event
            .reporting_component
            .clone()
            .filter(|name| !name.is_empty());
        Some(Self {
            time: precise.or(rough.map(|time| time.0))?,
            source: source
                .or_else(|| event.source.as_ref()?.component.clone())
                .unwrap_or_default(),
            reason: event.reason.clone()?,
            message: event.message.clone()?,
            about: event.involved_object.clone(),
            finding: event.annotations().get(FINDING_ANNOTATION).cloned(),
        })
    }

    pub fn is(&self, reason: Reason) -> bool {
        self.source == WATCHER && self.reason == reason.name()
    }

    pub fn age(&self) -> String {
        age(self.time)
    }

    /// Returns the Event's message without sentences that give a shell command, which may no longer be safe to run.
    pub fn without_commands(&self) -> String {
        let sentences = self.message.split_inclusive(". ");
        let has_command = |sentence: &&str| {
            ["kubectl ", ": arnhook "]
                .iter()
                .any(|start| sentence.contains(start))
        };
        let text = String::from_iter(sentences.filter(|sentence| !has_command(sentence)));
        format!("{}.", text.trim_end_matches(['.', ' ']))
    }
}

/// Formats the time since `time` in seconds, minutes or hours, as kubectl does: the largest unit that gives at least 2.
pub fn age(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds => format!("{}h", seconds / 3600),
    }
}

/// A list of Kubernetes Events, sorted with the oldest first.
#[derive(Default)]
pub struct Events {
    pub all: Vec<Event>,
}

impl Events {
    /// Lists the Events for `objects`. Events only add detail, so a failure to list them is a warning and not an error.
    pub(super) async fn read(client: &Client, query: &Query, objects: &Objects) -> Self {
        let lists = if query.is_by_name() {
            let names = BTreeSet::from_iter(
                objects
                    .names()
                    .map(|(_, namespace, name)| (namespace, name)),
            );
            join_all(
                names
                    .into_iter()
                    .map(|(namespace, name)| named(client, namespace, name)),
            )
            .await
        } else {
            let only = format!("reportingComponent={WATCHER}");
            vec![list(client, query.namespace.as_deref(), &only).await]
        };
        let lists: Result<Vec<Vec<Event>>, ClusterError> = lists.into_iter().collect();
        Self::new(lists.map(|lists| lists.concat()).unwrap_or_else(|error| {
            warn(&format!("Events are not shown: {error}"));
            Vec::new()
        }))
    }

    pub async fn of_one(client: &Client, namespace: &str, name: &str) -> Self {
        Self::new(named(client, namespace, name).await.unwrap_or_default())
    }

    fn new(mut all: Vec<Event>) -> Self {
        all.sort_by_key(|event| event.time);
        Self { all }
    }

    /// Returns the Events for the object with this name, including Events for earlier objects that had the same name.
    pub fn on(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> impl DoubleEndedIterator<Item = &Event> {
        let (group, _) = kind.group_and_version();
        self.all.iter().filter(move |Event { about, .. }| {
            about.kind.as_deref() == Some(kind.name())
                && about
                    .api_version
                    .as_ref()
                    .is_none_or(|version| version.starts_with(group))
                && about.namespace.as_deref().unwrap_or_default() == namespace
                && about.name.as_deref() == Some(name)
        })
    }

    fn of_watcher(&self, uid: &str) -> impl Iterator<Item = &Event> {
        let newest_first = self.all.iter().rev();
        newest_first
            .filter(move |event| event.source == WATCHER && event.about.uid.as_deref() == Some(uid))
    }

    /// Returns the check result that the watcher attached, as JSON, to an object's newest Event with one of `reasons`.
    pub fn last_finding<T: DeserializeOwned>(&self, uid: &str, reasons: &[Reason]) -> Option<T> {
        let event = self
            .of_watcher(uid)
            .find(|event| reasons.iter().any(|reason| event.is(*reason)))?;
        serde_json::from_str(event.finding.as_ref()?).ok()
    }

    /// Returns the watcher's newest Event about a deferred or failed rebind, unless the binding has been Current since.
    pub fn last_on_rebind(&self, uid: &str) -> Option<&Event> {
        self.of_watcher(uid)
            .take_while(|event| !event.is(Reason::TargetGroupCurrent))
            .find(|event| event.is(Reason::RebindDeferred) || event.is(Reason::RebindFailed))
    }
}

async fn named(client: &Client, namespace: &str, name: &str) -> Result<Vec<Event>, ClusterError> {
    let namespace = if namespace.is_empty() {
        "default"
    } else {
        namespace
    };
    list(
        client,
        Some(namespace),
        &format!("involvedObject.name={name}"),
    )
    .await
}

async fn list(
    client: &Client,
    namespace: Option<&str>,
    fields: &str,
) -> Result<Vec<Event>, ClusterError> {
    let api: Api<v1::Event> = namespace.map_or_else(
        || Api::all(client.clone()),
        |name| Api::namespaced(client.clone(), name),
    );
    cluster::list_where(&api, &ListParams::default().fields(fields), Event::read).await
}
