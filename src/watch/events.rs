//! Builds and sends the Kubernetes Events that the watcher reports on objects.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use crate::cluster::{self, call};
use crate::kinds::Kind;
use crate::kinds::binding::Stored;
use crate::kinds::next_step::NextStep;
use crate::kinds::reference::Reference;

/// The annotation in which an Event about an object's state carries the details as JSON, so that `arnhook status` need
/// not parse the Event's text.
pub const FINDING_ANNOTATION: &str = "arnhook.dev/finding";

const MAX_NOTE_BYTES: usize = 1024;
/// How much of an object's name fits into its Event's name. The limit is 253 characters, and the timestamp takes 17.
const MAX_NAME_BYTES: usize = 236;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    TargetGroupCurrent,
    TargetGroupReplaced,
    TargetGroupAmbiguous,
    TargetGroupMissing,
    RoleNotAllowed,
    RebindDeferred,
    RebindFailed,
    RebindEnded,
    Rebound,
    ReferenceCurrent,
    CertificateReplaced,
    CertificateMissing,
    SecurityGroupsChanged,
    FollowDeferred,
    FollowFailed,
}

impl Reason {
    pub fn is_about_rebind(self) -> bool {
        matches!(
            self,
            Self::RebindDeferred | Self::RebindFailed | Self::RebindEnded | Self::Rebound
        )
    }

    pub fn name(self) -> String {
        format!("{self:?}")
    }
}

/// Joins a problem's cause and the suggested fix into an Event's text. A long cause is cut, so that the fix stays
/// whole.
pub fn note(cause: &str, step: Option<NextStep>) -> String {
    let step = step
        .map(|step| format!(" {}", step.for_event()))
        .unwrap_or_default();
    let room = MAX_NOTE_BYTES.saturating_sub(step.len());
    if cause.len() <= room {
        return format!("{cause}{step}");
    }
    format!(
        "{}...{step}",
        &cause[..cause.floor_char_boundary(room.saturating_sub(3))]
    )
}

#[derive(Clone)]
pub struct Events {
    client: Client,
    /// The name under which this replica holds the Lease.
    pub replica: String,
    /// How long to wait before sending an Event again if it is still true. Kubernetes deletes old Events.
    pub renewal: Duration,
}

/// The object that an Event is about.
pub struct Regarding<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

/// The watcher's in-memory copy of a Kubernetes object, about which Events can be sent.
pub trait Watched: Send + Sync + 'static {
    fn regarding(&self) -> Regarding<'_>;
}

impl Watched for Stored {
    fn regarding(&self) -> Regarding<'_> {
        Regarding {
            kind: Kind::Binding(self.binding_api),
            namespace: &self.namespace,
            name: &self.name,
            uid: &self.uid,
        }
    }
}

impl Watched for Reference {
    fn regarding(&self) -> Regarding<'_> {
        Regarding {
            kind: self.kind,
            namespace: &self.namespace,
            name: &self.name,
            uid: &self.uid,
        }
    }
}

impl Events {
    pub fn new(client: &Client, replica: &str, renewal: Duration) -> Self {
        Self {
            client: client.clone(),
            replica: replica.to_owned(),
            renewal,
        }
    }

    /// Sends an Event about an object. Returns `false` if the Event could not be sent.
    pub async fn send(&self, regarding: Regarding<'_>, reason: Reason, note: &str) -> bool {
        self.send_with_finding(regarding, reason, note, None).await
    }

    pub async fn send_with_finding(
        &self,
        regarding: Regarding<'_>,
        reason: Reason,
        note: &str,
        finding: Option<String>,
    ) -> bool {
        let Regarding {
            kind,
            namespace,
            name,
            uid,
        } = regarding;
        tracing::info!(reason = reason.name(), namespace, name, note, "event");
        let reference = ObjectReference {
            api_version: Some(cluster::resource(kind).api_version),
            kind: Some(kind.name().to_owned()),
            namespace: kind.is_namespaced().then(|| namespace.to_owned()),
            name: Some(name.to_owned()),
            uid: Some(uid.to_owned()),
            ..ObjectReference::default()
        };
        let now = Timestamp::now();
        let prefix = name[..name.floor_char_boundary(MAX_NAME_BYTES)].trim_end_matches(['.', '-']);
        // kube's `Recorder` is not used. It does not shorten long names, and it merges Events that have the same
        // reason, which loses their text.
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!("{prefix}.{:x}", now.as_nanosecond())),
                annotations: finding.map(|json| [(FINDING_ANNOTATION.to_owned(), json)].into()),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(now)),
            type_: Some(
                if matches!(
                    reason,
                    Reason::Rebound | Reason::TargetGroupCurrent | Reason::ReferenceCurrent
                ) {
                    "Normal"
                } else {
                    "Warning"
                }
                .to_owned(),
            ),
            reason: Some(reason.name()),
            note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].to_owned()),
            action: Some(
                if reason.is_about_rebind() {
                    "Rebind"
                } else {
                    "Sweep"
                }
                .to_owned(),
            ),
            reporting_controller: Some("arnhook".to_owned()),
            reporting_instance: Some(self.replica.clone()),
            regarding: Some(reference),
            ..Event::default()
        };
        let home = if kind.is_namespaced() {
            namespace
        } else {
            "default"
        };
        let api = Api::namespaced(self.client.clone(), home);
        let sent = call(api.create(&PostParams::default(), &event)).await;
        sent.inspect_err(|error| {
            tracing::warn!(
                error = error.to_string(),
                namespace,
                name,
                "could not send an Event"
            )
        })
        .is_ok()
    }
}
