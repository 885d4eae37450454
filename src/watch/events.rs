//! Kubernetes Events.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};

use crate::cluster::{self, call};
use crate::kinds::Kind;
use crate::kinds::binding::Stored;
use crate::kinds::reference::Reference;

const MAX_NOTE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    TargetGroupReplaced,
    TargetGroupAmbiguous,
    TargetGroupMissing,
    RoleNotAllowed,
    RebindDeferred,
    RebindFailed,
    Rebound,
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
            Self::RebindDeferred | Self::RebindFailed | Self::Rebound
        )
    }

    pub const OF_REFERENCES: [Self; 5] = [
        Self::CertificateReplaced,
        Self::CertificateMissing,
        Self::SecurityGroupsChanged,
        Self::FollowDeferred,
        Self::FollowFailed,
    ];

    pub fn name(self) -> String {
        format!("{self:?}")
    }
}

#[derive(Clone)]
pub struct Events {
    client: Client,
    reporter: Reporter,
    /// Events expire, so one that is still true is sent again after this long.
    pub renewal: Duration,
}

/// The object that an Event is about.
pub struct Regarding<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

/// What the watcher keeps of an object.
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
        let reporter = Reporter {
            controller: "arnhook".to_owned(),
            instance: Some(replica.to_owned()),
        };
        Self {
            client: client.clone(),
            reporter,
            renewal,
        }
    }

    /// `false` if it could not be sent.
    pub async fn send(&self, regarding: Regarding<'_>, reason: Reason, note: &str) -> bool {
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
            // Without one, the Event goes into the namespace "default".
            namespace: kind.is_namespaced().then(|| namespace.to_owned()),
            name: Some(name.to_owned()),
            uid: Some(uid.to_owned()),
            ..ObjectReference::default()
        };
        let event = Event {
            type_: if reason == Reason::Rebound {
                EventType::Normal
            } else {
                EventType::Warning
            },
            reason: reason.name(),
            note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].to_owned()),
            action: if reason.is_about_rebind() {
                "Rebind"
            } else {
                "Sweep"
            }
            .to_owned(),
            secondary: None,
        };
        // A recorder that was kept would fold this into an earlier Event of the same reason, and lose its note.
        let sent = call(
            Recorder::new(self.client.clone(), self.reporter.clone()).publish(&event, &reference),
        )
        .await;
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
