//! Each binding's last finding, for the metrics, and one Event for each change.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use tokio::sync::mpsc;

use super::Settings;
use super::bindings::sweep::refused_role;
use super::events::{Events, Reason};
use crate::kinds::binding::state::{Finding, State};
use crate::kinds::binding::{Stored, advice};
use crate::metrics::{Metrics, StaleBinding};
use crate::policy::{Claimant, CurrentPolicy, Judgement, Mode};
use crate::resources::Role;
use crate::resources::target_group::{Group, GroupArn};
use crate::sync::lock;

const EVENTS_AT_ONCE: usize = 16;
pub const HIDDEN_GROUP: &str = "another group, which policy does not let this namespace bind. Ask whoever runs arnhook for a rule.";

pub struct Reporter {
    policy: CurrentPolicy,
    rebinding: bool,
    renewal: Duration,
    /// By UID.
    reports: Mutex<HashMap<String, Report>>,
    outbox: mpsc::UnboundedSender<Notice>,
    hasher: RandomState,
}

#[derive(Default)]
struct Report {
    state: Option<State>,
    /// The hash and the time of the last Event about its state, and of the last about rebinding it.
    sent: [Option<(u64, Instant)>; 2],
}

pub struct Notice {
    binding: Arc<Stored>,
    reason: Reason,
    note: String,
}

impl Reporter {
    /// Give the receiver to [`Self::deliver`].
    pub fn new(
        policy: CurrentPolicy,
        settings: &Settings,
    ) -> (Self, mpsc::UnboundedReceiver<Notice>) {
        let (outbox, notices) = mpsc::unbounded_channel();
        (
            Self {
                policy,
                rebinding: settings.rebind,
                renewal: settings.event_renewal,
                reports: Mutex::default(),
                outbox,
                hasher: RandomState::new(),
            },
            notices,
        )
    }

    pub fn finding(&self, binding: &Arc<Stored>, finding: &Finding) {
        let was = {
            let mut reports = lock(&self.reports);
            let report = reports.entry(binding.uid.clone()).or_default();
            if *finding == Finding::Current {
                report.sent = [None; 2];
            }
            report.state.replace(finding.state())
        };
        if let (Finding::Unknown(reason), false) = (finding, was == Some(State::Unknown)) {
            tracing::warn!(
                namespace = binding.namespace,
                name = binding.name,
                reason,
                "a binding's state is unknown"
            );
        }
        if let Some((reason, note)) = self.event_for(binding, finding) {
            self.event(binding, reason, note);
        }
    }

    /// Sends an Event unless it repeats a recent one of its kind. `true` if it is news.
    pub fn event(&self, binding: &Arc<Stored>, reason: Reason, note: String) -> bool {
        let hash = self.hasher.hash_one((reason, &note));
        self.with_sent(binding, reason, |sent| {
            let repeated = sent.filter(|(last, _)| *last == hash);
            if repeated.is_none_or(|(_, at)| at.elapsed() >= self.renewal) {
                *sent = Some((hash, Instant::now()));
                // It only fails once this replica has stopped watching.
                drop(self.outbox.send(Notice {
                    binding: binding.clone(),
                    reason,
                    note,
                }));
            }
            repeated.is_none()
        })
    }

    fn with_sent<T>(
        &self,
        binding: &Stored,
        reason: Reason,
        action: impl FnOnce(&mut Option<(u64, Instant)>) -> T,
    ) -> T {
        let mut reports = lock(&self.reports);
        let report = reports.entry(binding.uid.clone()).or_default();
        action(&mut report.sent[usize::from(reason.is_about_rebind())])
    }

    pub async fn deliver(&self, events: &Events, mut notices: mpsc::UnboundedReceiver<Notice>) {
        let send = async |Notice {
                              binding,
                              reason,
                              note,
                          }| {
            if !events.send(binding.as_ref().into(), reason, &note).await {
                // The next sweep then takes it for news.
                self.with_sent(&binding, reason, Option::take);
            }
        };
        futures::stream::poll_fn(|context| notices.poll_recv(context))
            .for_each_concurrent(EVENTS_AT_ONCE, &send)
            .await;
    }

    /// Sets the gauges, and forgets the bindings that are gone. `rebinding` names the unfinished rebinds.
    pub fn publish(
        &self,
        bindings: &[Arc<Stored>],
        rebinding: Vec<(String, String)>,
        metrics: &Metrics,
    ) {
        let mut reports = lock(&self.reports);
        let uids: HashSet<&str> = bindings
            .iter()
            .map(|binding| binding.uid.as_str())
            .collect();
        reports.retain(|uid, _| uids.contains(uid.as_str()));
        let mut states: Vec<(State, &Stored)> = bindings
            .iter()
            .filter_map(|binding| Some((reports.get(&binding.uid)?.state?, &**binding)))
            .collect();
        for state in State::ALL {
            metrics.bindings(
                state.as_str(),
                states.iter().filter(|(other, _)| *other == state).count(),
            );
        }
        // The worst come first, as only so many are named.
        states.retain(|(state, _)| *state != State::Current);
        states.sort_by_key(|(state, _)| *state);
        let stale = states.into_iter().map(|(state, binding)| StaleBinding {
            namespace: binding.namespace.clone(),
            name: binding.name.clone(),
            state: state.as_str(),
        });
        let rebinding = rebinding.into_iter().map(|(namespace, name)| StaleBinding {
            namespace,
            name,
            state: "Rebinding",
        });
        metrics.stale_bindings(rebinding.chain(stale));
    }

    fn event_for(&self, binding: &Stored, finding: &Finding) -> Option<(Reason, String)> {
        let bound = binding.bound.as_ref().map_or("no ARN", GroupArn::as_str);
        Some(match finding {
            Finding::Current => return None,
            Finding::Replaced(replacement) => {
                let meaning = if self.may_name(binding, &replacement.successor) {
                    format!(
                        "{}. {}",
                        replacement.successor.arn,
                        advice::replaced(binding, replacement, self.rebinding)
                    )
                } else {
                    HIDDEN_GROUP.to_owned()
                };
                (
                    Reason::TargetGroupReplaced,
                    format!("The binding holds {bound}, but its selector now means {meaning}"),
                )
            }
            Finding::NotFree(replacement, obstacle) => {
                let why = if self.may_name(binding, &replacement.successor) {
                    advice::not_free(binding, replacement, obstacle, self.rebinding)
                } else {
                    format!("its selector now means {HIDDEN_GROUP}")
                };
                (
                    Reason::TargetGroupAmbiguous,
                    format!("The binding holds {bound}, and stays there: {why}"),
                )
            }
            Finding::Ambiguous(rivals) => {
                let rival = rivals.iter().find(|rival| self.may_name(binding, rival));
                let why = advice::several_in_service(binding, rival, self.rebinding);
                (
                    Reason::TargetGroupAmbiguous,
                    format!("The binding holds {bound}, and stays there: {why}"),
                )
            }
            Finding::Missing(reason) => (
                Reason::TargetGroupMissing,
                format!(
                    "The binding holds {bound}, and its target group cannot be found: {reason}."
                ),
            ),
            // An outage at AWS is no news about the binding.
            Finding::Unknown(_) => {
                let refusal = refused_role(binding, lock(&self.policy).as_deref())?;
                (
                    Reason::RoleNotAllowed,
                    format!(
                        "The binding is not watched: {refusal}. Ask whoever runs arnhook for a rule."
                    ),
                )
            }
        })
    }

    /// The namespace reads its Events, so they keep to the policy as denials do.
    pub fn may_name(&self, binding: &Stored, group: &Group) -> bool {
        let claimant = Claimant {
            namespace: &binding.namespace,
            role: binding.role().map(Role::arn),
        };
        lock(&self.policy).as_ref().is_none_or(|policy| {
            policy.mode == Mode::Warn
                || match policy.judge(claimant, group.name(), group.tags.as_deref()) {
                    Judgement::Allowed => true,
                    Judgement::Refused => false,
                    // Its tags were not read, which means that the binding gave this very name.
                    Judgement::NeedsTags => true,
                }
        })
    }
}
