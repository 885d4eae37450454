//! Checks whether filled-in certificates and security group rules are still current, and switches the objects that
//! opted in to the new values.

mod findings;
mod follow;
mod stored;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;

pub use stored::{inventory, list_references};

use self::follow::Attempt;
use super::WRITES_AT_ONCE;
use super::context::Context;
use super::events::{Reason, Regarding, note};
use super::policy_checks::role_refusal;
use super::report::Notice;
use super::sweeper::{Sink, Sweeper};
use crate::aws::Account;
use crate::kinds::binding::KIND;
use crate::kinds::next_step::BlindSpot;
use crate::kinds::reference::{Finding, Reference, Wanted};
use crate::kinds::state::State;
use crate::kinds::{Kind, one_of_each_name};
use crate::metrics::Metrics;
use crate::policy::Policy;
use crate::resources::{Role, elsewhere};

/// How many AWS calls for certificates the watcher may make per interval. A pass that needs more delays the next pass.
/// With the default interval, that is one call a second.
const CALLS_PER_INTERVAL: f64 = 30.0;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Objects that use certificates. Those that need tags are checked separately, because reading tags takes extra
    /// calls, which AWS throttles separately.
    Certificates {
        with_tags: bool,
    },
    Rules(Option<Role>),
}

pub struct ReferenceSweeper {
    context: Arc<Context>,
    role: Option<Role>,
    account: Arc<Account>,
    /// The objects whose certificate or security group rule is confirmed to be `Replaced` or `Missing`, by UID.
    confirmed: HashMap<String, Confirmed>,
}

struct Confirmed {
    finding: Finding,
    attempt: Option<Attempt>,
}

impl Sweeper for ReferenceSweeper {
    type Object = Reference;
    type Finding = Finding;
    type Lane = Lane;
    const NAME: &'static str = "references";

    fn lane(reference: &Reference, policy: Option<&Policy>) -> Result<Lane, Box<Finding>> {
        let lane = match &reference.wanted {
            Err(why) => Err(why.clone()),
            Ok(Wanted::Certificates(search)) => Ok(Lane::Certificates {
                with_tags: search.needs_tags(),
            }),
            Ok(Wanted::SecurityGroups { role, .. }) => {
                role_refusal(&reference.namespace, role.as_ref(), policy)
                    .map_or(Ok(Lane::Rules(role.clone())), Err)
            }
        };
        lane.map_err(|why| Finding::Unknown(why).into())
    }

    fn new(context: Arc<Context>, lane: Lane) -> Self {
        let role = match lane {
            Lane::Certificates { .. } => None,
            Lane::Rules(role) => role,
        };
        Self {
            account: context.aws.account(role.as_ref()),
            role,
            context,
            confirmed: HashMap::new(),
        }
    }

    fn account(&self) -> &Account {
        &self.account
    }

    async fn sweep(&mut self, references: &[Arc<Reference>], sink: &Sink<Self>) -> Duration {
        let interval = self.context.interval;
        let (mut findings, calls) =
            findings::find(&self.account, references, true, self.context.deadline()).await;
        self.leave_out_those_elsewhere(references, &mut findings)
            .await;
        self.confirm(references, &mut findings).await;
        let mut before = std::mem::take(&mut self.confirmed);
        let mut stale = Vec::new();
        for (reference, finding) in references.iter().zip(findings) {
            sink.found(reference, &finding);
            match (before.remove(&reference.uid), finding.state()) {
                (_, State::Current) | (None, State::Unknown) => {}
                // Keep the earlier result during an AWS outage, so that it is not treated as a new change afterwards.
                (Some(known), State::Unknown) => {
                    drop(self.confirmed.insert(reference.uid.clone(), known))
                }
                (known, _) => {
                    let attempt = known
                        .filter(|known| known.finding == finding)
                        .and_then(|known| known.attempt);
                    stale.push(follow(
                        &self.context,
                        reference,
                        Confirmed { finding, attempt },
                        sink,
                    ));
                }
            }
        }
        let followed: Vec<(String, Confirmed)> = futures::stream::iter(stale)
            .buffer_unordered(WRITES_AT_ONCE)
            .collect()
            .await;
        self.confirmed.extend(followed);
        interval.mul_f64((calls as f64 / CALLS_PER_INTERVAL).max(1.0))
    }

    fn notice(context: &Context, reference: &Reference, finding: &Finding) -> Notice {
        let reason = match (reference.kind, finding) {
            (_, Finding::Current | Finding::Outranked(_)) => Some(Reason::ReferenceCurrent),
            (_, Finding::Unknown(_)) => None,
            (_, Finding::Deferred(_)) => Some(Reason::FollowDeferred),
            (Kind::Binding(_), _) => Some(Reason::SecurityGroupsChanged),
            (_, Finding::Replaced(_)) => Some(Reason::CertificateReplaced),
            (_, Finding::Missing(_)) => Some(Reason::CertificateMissing),
        };
        let note = || {
            if finding.state() == State::Current {
                return Some("The object's certificates or security group rules match its arnhook annotation again.".to_owned());
            }
            let step = reference.next_step(finding, context.is_following(), &BlindSpot::default());
            Some(note(&reference.cause(finding)?, step))
        };
        Notice {
            state: finding.state(),
            is_in_service: false,
            why_unknown: if let Finding::Unknown(why) = finding {
                Some(why.clone())
            } else {
                None
            },
            event: reason.and_then(|reason| Some((reason, note()?))),
            finding: (finding.state() != State::Current)
                .then(|| serde_json::to_string(finding).ok())
                .flatten(),
        }
    }
}

impl ReferenceSweeper {
    /// Changes a result to `Unknown` if the object's ARN is in another AWS region or account than arnhook searched.
    /// Every such resource would otherwise seem to be missing.
    async fn leave_out_those_elsewhere(
        &self,
        references: &[Arc<Reference>],
        findings: &mut [Finding],
    ) {
        let is_stale =
            |finding: &Finding| matches!(finding.state(), State::Replaced | State::Missing);
        if !findings.iter().any(is_stale) {
            return;
        }
        let aws = &self.context.aws;
        let own_arn = aws
            .location(self.role.as_ref(), None, self.context.deadline())
            .await
            .identity;
        for (reference, finding) in references
            .iter()
            .zip(findings)
            .filter(|(_, finding)| is_stale(finding))
        {
            if let Some(why) = reference
                .home()
                .and_then(|arn| elsewhere(arn, own_arn.as_deref(), aws.region()))
            {
                *finding = Finding::Unknown(why);
            }
        }
    }

    /// Reads AWS a second time to confirm each newly found change. A deletion between two pages of a listing can hide a
    /// resource that still exists, and the tagging API can lag.
    async fn confirm(&self, references: &[Arc<Reference>], findings: &mut [Finding]) {
        let is_news = |reference: &Reference, finding: &Finding| {
            matches!(finding.state(), State::Replaced | State::Missing)
                && self
                    .confirmed
                    .get(&reference.uid)
                    .is_none_or(|known| known.finding != *finding)
        };
        let (doubtful, slots): (Vec<Arc<Reference>>, Vec<&mut Finding>) = references
            .iter()
            .cloned()
            .zip(findings)
            .filter(|(reference, finding)| is_news(reference, finding))
            .unzip();
        let (second, _) =
            findings::find(&self.account, &doubtful, false, self.context.deadline()).await;
        for (slot, finding) in slots.into_iter().zip(second) {
            *slot = finding;
        }
    }
}

/// Switches the object to its new certificate or security group rule, if that is enabled and due. Returns the object's
/// UID and what to remember for the next pass.
async fn follow(
    context: &Context,
    reference: &Reference,
    mut known: Confirmed,
    sink: &Sink<ReferenceSweeper>,
) -> (String, Confirmed) {
    let follows = context.is_following()
        && !reference.is_set_by_manifest
        && matches!(known.finding, Finding::Replaced(_));
    if follows
        && known
            .attempt
            .as_ref()
            .is_none_or(|attempt| attempt.is_due_again(context.interval))
    {
        let attempt = Attempt::make(context, reference, known.attempt.as_ref()).await;
        context.metrics.follow(if attempt.error.is_none() {
            "done"
        } else {
            "failed"
        });
        known.attempt = Some(attempt);
    }
    if let Some(error) = known
        .attempt
        .as_ref()
        .and_then(|attempt| attempt.error.as_ref())
    {
        let note = format!(
            "arnhook could not switch this object to its new certificate or security group rule, and will retry at growing intervals: {error}"
        );
        sink.event(reference, Reason::FollowFailed, note);
    }
    (reference.uid.clone(), known)
}

pub fn publish(states: &[(State, Regarding<'_>)], metrics: &Metrics) {
    let names = one_of_each_name().into_iter().map(|kind| kind.name);
    for kind in names.chain([KIND]) {
        for state in Finding::STATES {
            let is_counted = |(other, object): &&(State, Regarding<'_>)| {
                *other == state && object.kind.name() == kind
            };
            metrics.references(
                kind,
                state.as_str(),
                states.iter().filter(is_counted).count(),
            );
        }
    }
}
