//! Reads objects' states from the Lease and Events of arnhook's watcher, for a user who cannot call AWS.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{Api, Client, ResourceExt};

use super::objects::Objects;
use super::{BindingCase, ReferenceCase, Server, Survey, age};
use crate::cluster::{ClusterError, call};
use crate::commands::output::warn;
use crate::kinds::binding::watching::advice::{Cause, OtherBindings};
use crate::kinds::reference::Finding;
use crate::kinds::state::State;
use crate::watch::{
    BindingSweeper, Context, LAST_SWEEPS_ANNOTATION, LastSweep, LastSweeps, Reason,
    ReferenceSweeper, without_aws,
};

/// How long the watcher's Lease may go unrenewed before the watcher counts as down. The Lease is renewed every two
/// seconds, and the rest of this time allows for clock skew on the user's machine.
const SILENCE_OF_A_DEAD_WATCHER: SignedDuration = SignedDuration::from_mins(1);

pub const NOT_ASKED: &str = "AWS was not asked.";
const OF_REFERENCES: [Reason; 4] = [
    Reason::CertificateReplaced,
    Reason::CertificateMissing,
    Reason::SecurityGroupsChanged,
    Reason::FollowDeferred,
];

pub struct WatcherReport {
    /// The watcher's leader election Lease, or `None` if no replica holds it.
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

    /// Returns the summary of the watcher's last pass over the objects, or why there is no recent summary.
    fn last_sweep(&self, choose: fn(LastSweeps) -> Option<LastSweep>) -> Result<LastSweep, String> {
        let lease = self
            .lease
            .as_ref()
            .map_err(|error| format!("arnhook's Lease could not be read: {error}"))?;
        let lease = lease.as_ref().ok_or("no replica is watching")?;
        let sweeps = (lease.annotations().get(LAST_SWEEPS_ANNOTATION))
            .and_then(|json| serde_json::from_str(json).ok());
        match sweeps.and_then(choose) {
            Some(sweep) if sweep.expires_at > Timestamp::now() => Ok(sweep),
            Some(sweep) => Err(format!(
                "the arnhook server's last comparison with AWS ended {} ago",
                age(sweep.ended_at)
            )),
            None => Err(
                "the arnhook server has not finished comparing the objects with AWS yet".to_owned(),
            ),
        }
    }
}

impl Survey {
    /// Reads each object's state from the watcher's Lease, and the cause of that state from the watcher's Events.
    pub(super) fn add_from_watcher(
        &mut self,
        watcher: &WatcherReport,
        context: &Context,
        objects: &Objects,
    ) {
        let last_sweep = |what: &str, is_needed: bool, choose| {
            let complain = |why: &String| {
                warn(&format!(
                    "the states that arnhook's watcher found for {what} are not shown, because {why}"
                ))
            };
            is_needed.then(|| watcher.last_sweep(choose).inspect_err(complain).ok())?
        };
        let of_bindings = last_sweep("bindings", !objects.bindings.is_empty(), |all| all.bindings);
        let of_references = last_sweep(
            "certificates and security group rules",
            !objects.references.is_empty(),
            |all| all.references,
        );
        for binding in &objects.bindings {
            self.bindings.push(
                match (
                    without_aws::<BindingSweeper>(context, binding),
                    &of_bindings,
                ) {
                    (Some(finding), _) => {
                        let others = OtherBindings {
                            all: &[],
                            may_name_all: true,
                        };
                        BindingCase::new(
                            binding.clone(),
                            finding.state(),
                            Cause::of(binding, &finding, others),
                        )
                    }
                    (None, None) => BindingCase::new(
                        binding.clone(),
                        State::Unknown,
                        Cause::Unknown(NOT_ASKED.to_owned()),
                    ),
                    (None, Some(sweep)) => {
                        let state = sweep.state_of(&binding.uid);
                        let reported = |reason| self.events.last_finding(&binding.uid, &[reason]);
                        let cause = match state {
                            State::Current => Some(Cause::Current),
                            State::Replaced => reported(Reason::TargetGroupReplaced),
                            State::Ambiguous => reported(Reason::TargetGroupAmbiguous),
                            State::Missing => reported(Reason::TargetGroupMissing),
                            State::Unknown => None,
                        };
                        let cause =
                            cause.unwrap_or_else(|| Cause::Unknown(why_no_cause(sweep, state)));
                        BindingCase {
                            swept_at: Some(sweep.ended_at),
                            ..BindingCase::new(binding.clone(), state, cause)
                        }
                    }
                },
            );
        }
        for reference in &objects.references {
            let (state, finding, swept_at) = match (
                without_aws::<ReferenceSweeper>(context, reference),
                &of_references,
            ) {
                (Some(finding), _) => (finding.state(), finding, None),
                (None, None) => (State::Unknown, Finding::Unknown(NOT_ASKED.to_owned()), None),
                (None, Some(sweep)) => {
                    let state = sweep.state_of(&reference.uid);
                    let reported = self.events.last_finding(&reference.uid, &OF_REFERENCES);
                    let finding = [Finding::Current]
                        .into_iter()
                        .chain(reported)
                        .find(|finding| finding.state() == state);
                    (
                        state,
                        finding.unwrap_or_else(|| Finding::Unknown(why_no_cause(sweep, state))),
                        Some(sweep.ended_at),
                    )
                }
            };
            self.references.push(ReferenceCase {
                reference: reference.clone(),
                state,
                finding,
                swept_at,
            });
        }
    }
}

fn why_no_cause(sweep: &LastSweep, state: State) -> String {
    match (state, &sweep.error) {
        (State::Unknown, Some(error)) => {
            format!(
                "arnhook's watcher could not determine the state either. One of its errors is: {error}."
            )
        }
        (State::Unknown, None) => "arnhook's watcher has not checked this object yet.".to_owned(),
        _ => "no Event from arnhook's watcher about this object was found.".to_owned(),
    }
}
