//! Kubernetes Events on bindings.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};

use super::Stored;
use crate::binding::{Flavor, KIND, annotations};
use crate::cluster::call;
use crate::decide::state::{Finding, State};
use crate::policy::{Claimant, CurrentPolicy, Judgement, Mode};

use crate::sync::lock;
use crate::target_group::{Group, GroupArn, Role};

const MAX_NOTE_BYTES: usize = 1024;

#[derive(Clone)]
pub struct Events {
    client: Client,
    reporter: Reporter,
    policy: CurrentPolicy,
}

/// The binding that an Event is about.
pub struct Subject<'a> {
    pub flavor: Flavor,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

impl<'a> From<&'a Stored> for Subject<'a> {
    fn from(binding: &'a Stored) -> Self {
        Self { flavor: binding.flavor, namespace: &binding.namespace, name: &binding.name, uid: &binding.uid }
    }
}

impl Events {
    pub fn new(client: &Client, replica: &str, policy: CurrentPolicy) -> Self {
        let reporter = Reporter { controller: "arnhook".to_owned(), instance: Some(replica.to_owned()) };
        Self { client: client.clone(), reporter, policy }
    }

    /// Reports a new state. `false` if that is still to be done.
    pub async fn state(&self, binding: &Stored, finding: &Finding) -> bool {
        let bound = binding.bound.as_ref().map_or("no ARN", GroupArn::as_str);
        let (reason, note) = match (finding.state, &finding.current) {
            (State::Replaced, Some(group)) => {
                let now = if self.may_name(binding, group) { group.arn.as_str() } else { "another group" };
                (
                    "TargetGroupReplaced",
                    format!("The binding holds {bound}, but its selector now means {now}. {}", way_out(binding)),
                )
            }
            (State::Missing, _) => {
                let reason = finding.reason.as_deref().unwrap_or_default();
                (
                    "TargetGroupMissing",
                    format!("The binding holds {bound}, and its target group cannot be found: {reason}."),
                )
            }
            _ => return true,
        };
        self.send(binding.into(), EventType::Warning, reason, "Sweep", &note).await
    }

    pub async fn rebound(&self, subject: Subject<'_>, note: &str) {
        self.send(subject, EventType::Normal, "Rebound", "Rebind", note).await;
    }

    pub async fn rebind_failed(&self, subject: Subject<'_>, note: &str) {
        self.send(subject, EventType::Warning, "RebindFailed", "Rebind", note).await;
    }

    /// The namespace reads its Events, so they keep to the policy as denials do.
    fn may_name(&self, binding: &Stored, group: &Group) -> bool {
        let role = binding.role.as_ref().ok().and_then(Option::as_ref).map(Role::arn);
        let claimant = Claimant { namespace: &binding.namespace, role };
        lock(&self.policy).as_ref().is_none_or(|policy| {
            policy.mode == Mode::Warn
                || policy.judge(claimant, group.name(), group.tags.as_deref()) == Judgement::Allowed
        })
    }

    async fn send(&self, subject: Subject<'_>, type_: EventType, reason: &str, action: &str, note: &str) -> bool {
        let Subject { flavor, namespace, name, uid } = subject;
        tracing::info!(reason, namespace, name, note, "event");
        let reference = ObjectReference {
            api_version: Some(format!("{}/{}", flavor.group(), flavor.version())),
            kind: Some(KIND.to_owned()),
            namespace: Some(namespace.to_owned()),
            name: Some(name.to_owned()),
            uid: Some(uid.to_owned()),
            ..ObjectReference::default()
        };
        let note = Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].to_owned());
        let event = Event { type_, reason: reason.to_owned(), note, action: action.to_owned(), secondary: None };
        // A recorder that was kept would fold this into an earlier Event of the same reason, and lose its note.
        let sent = call(Recorder::new(self.client.clone(), self.reporter.clone()).publish(&event, &reference)).await;
        sent.inspect_err(|error| tracing::warn!(error = error.to_string(), namespace, name, "could not send an Event"))
            .is_ok()
    }
}

fn way_out(binding: &Stored) -> String {
    match binding.flavor {
        Flavor::AutoMode => {
            "Add a binding for the new group. On EKS Auto Mode, deleting this binding also deletes its \
                             target group, if that still exists."
                .to_owned()
        }
        Flavor::Upstream if binding.may_rebind => "arnhook will recreate it if it runs with --rebind.".to_owned(),
        Flavor::Upstream => {
            format!("Delete the binding and apply it again, or annotate it {}: \"true\".", annotations::REBIND)
        }
    }
}
