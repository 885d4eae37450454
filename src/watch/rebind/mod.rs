//! Rebinding deletes a TargetGroupBinding and creates it again with a new target group. No other part of arnhook
//! deletes users' objects. This file decides when a rebind starts, and `machine` decides each of its steps.

mod annotations;
mod error;
mod job;
mod machine;
mod managers;
mod record;
mod records;
mod run;
mod shared;
mod steps;
mod surroundings;
mod waiting;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub use record::Record;
pub use records::Records;

use self::job::{Job, Progress};
use self::machine::{Checks, NewGroup};
use self::shared::Shared;
use super::Watcher;
use super::advice::deferral;
use super::events::{Events, Reason};
use super::policy_checks::may_name;
use super::report::Reporter;
use super::schedule::TICK;
use crate::kinds::binding::watching::rebind::{self, Action, Hold};
use crate::kinds::binding::watching::state::Replacement;
use crate::kinds::binding::{BindingApi, Stored};
use crate::resources::target_group::GroupArn;
use crate::sync::lock;

const LIMIT_WINDOW: Duration = Duration::from_mins(10);
/// How many watch intervals must pass after a rebind before the same binding may be moved off a target group that a
/// load balancer still uses.
const SWEEPS_AFTER_REBIND: u32 = 10;
/// The longest pause after a failed rebind, in watch intervals. The pause doubles, because each dry run costs AWS
/// calls.
const MAX_SWEEPS_AFTER_FAILURE: u32 = 4;

/// How long after a rebind no other binding is moved to the same target group. The controller's check of one binding
/// per target group reads a cache, so it would miss the new binding for a moment.
const CLAIM_LINGERS: Duration = Duration::from_secs(2);

/// Identifies a binding by API group, namespace and name. Unlike the UID, these stay the same across a rebind.
type Key = (BindingApi, String, String);

pub struct Rebinder {
    shared: Shared,
    limit: usize,
    interval: Duration,
    ledger: Mutex<Ledger>,
    deposed: CancellationToken,
}

#[derive(Default)]
struct Ledger {
    rebinds: HashMap<Key, Rebind>,
    /// The start time of each rebind that counts towards the limit on rebinds in ten minutes.
    limited: Vec<Timestamp>,
    unreadable_records: usize,
    /// Whether the stored records of unfinished rebinds have been listed. Until then, no rebind starts, because it
    /// could collide with an unfinished rebind.
    has_resumed: bool,
}

#[derive(Default)]
struct Rebind {
    phase: Phase,
    /// The target group that the binding is moving to, and whether the binding allows sharing that target group.
    claim: Option<(GroupArn, bool)>,
    cooldown_until: Option<Timestamp>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    Starting,
    /// The rebind is waiting. The pods are already registered in the new target group, so no traffic is lost.
    Waiting,
    /// The rebind is paused, because the pods are unhealthy in the new target group. Unlike `Waiting`, this needs a
    /// person, so the metrics show the binding as `Replaced` and its alert fires.
    Held,
    Recorded(Instant),
    Finished(Instant),
    /// The rebind failed. It is retried after `pause`, or at once if the binding or its new target group changes.
    Failed {
        binding: Arc<Stored>,
        at: Instant,
        pause: Duration,
    },
}

enum Decision {
    NotNow,
    Refuse(String),
    Defer(Hold),
    Start { is_limited: bool },
}

struct Attempt {
    binding: Arc<Stored>,
    /// The target group to move to, or the reason why the user's `rebind-to` request is refused.
    new_group: Result<GroupArn, String>,
    checks: Checks,
    /// The start time under which this attempt counts towards the rate limit on rebinds, or `None` if it is exempt.
    counted: Option<Timestamp>,
    /// How long to wait before retrying, if this attempt fails.
    pause: Duration,
}

impl Ledger {
    fn is_busy_with(&self, binding: &Stored) -> bool {
        !self.has_resumed
            || self
                .rebinds
                .get(&key(binding))
                .is_some_and(Rebind::is_under_way)
    }

    /// Returns whether a rebind must wait, because the same attempt has just failed or because another binding is
    /// moving to the same target group.
    fn must_wait(&self, binding: &Stored, successor: &GroupArn) -> bool {
        let failure = self
            .rebinds
            .get(&key(binding))
            .and_then(|own| own.last_failure(binding, successor));
        // Move only one binding at a time to a target group. Two would both pass their dry runs and be deleted, but the
        // controller would admit only one of the new bindings.
        let wants_same_group = |other: &Rebind| {
            let contests = |(arn, is_shared): &(GroupArn, bool)| {
                arn == successor && !(*is_shared && binding.is_shared)
            };
            other.claim.as_ref().is_some_and(contests) && other.holds_claim()
        };
        failure.is_some_and(|(at, pause)| at.elapsed() < pause)
            || self.rebinds.values().any(wants_same_group)
    }
}

impl Rebind {
    fn is_under_way(&self) -> bool {
        matches!(
            self.phase,
            Phase::Starting | Phase::Waiting | Phase::Held | Phase::Recorded(_)
        )
    }

    fn holds_claim(&self) -> bool {
        self.is_under_way()
            || matches!(self.phase, Phase::Finished(at) if at.elapsed() < CLAIM_LINGERS)
    }

    /// Returns when the rebind of this binding to this target group last failed, and how long to pause after that
    /// failure.
    fn last_failure(&self, binding: &Stored, successor: &GroupArn) -> Option<(Instant, Duration)> {
        let Phase::Failed {
            binding: failed,
            at,
            pause,
        } = &self.phase
        else {
            return None;
        };
        let is_same =
            **failed == *binding && self.claim.as_ref().is_some_and(|(arn, _)| arn == successor);
        is_same.then_some((*at, *pause))
    }
}

fn key(binding: &Stored) -> Key {
    (
        binding.binding_api,
        binding.namespace.clone(),
        binding.name.clone(),
    )
}

impl Rebinder {
    pub fn new(
        watcher: &Watcher,
        events: Events,
        reporter: Arc<Reporter>,
        deposed: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared: Shared::new(watcher, events, reporter),
            limit: watcher.settings.rebind_limit.into(),
            interval: watcher.settings.interval,
            ledger: Mutex::default(),
            deposed,
        })
    }

    pub fn is_due(&self, binding: &Stored, replacement: &Replacement) -> bool {
        matches!(
            self.decide(&lock(&self.ledger), binding, replacement),
            Decision::Start { .. }
        )
    }

    /// Starts a rebind if one is due and AWS was just read (`is_fresh`). If the rebind is refused or deferred, sends an
    /// Event that says why.
    pub fn consider(
        self: &Arc<Self>,
        binding: &Arc<Stored>,
        replacement: &Replacement,
        is_fresh: bool,
    ) {
        let mut ledger = lock(&self.ledger);
        match self.decide(&ledger, binding, replacement) {
            // Send no Event about the refusal or delay, because it could reveal a target group that the policy hides
            // from this namespace. The binding still gets its `TargetGroupReplaced` Event.
            Decision::Refuse(_) | Decision::Defer(_)
                if !may_name(&self.shared.policy, binding, &replacement.successor) => {}
            Decision::Refuse(why) => {
                self.shared.tell(
                    binding,
                    Reason::RebindFailed,
                    format!("Nothing was deleted: {why}"),
                    "failed",
                );
            }
            Decision::Defer(hold) => {
                self.shared.tell(
                    binding,
                    Reason::RebindDeferred,
                    deferral(binding, replacement, &hold, &lock(&self.shared.bindings)),
                    "deferred",
                );
            }
            Decision::Start { is_limited } if is_fresh => {
                let counted = is_limited.then(Timestamp::now);
                ledger.limited.extend(counted);
                let rebind = ledger.rebinds.entry(key(binding)).or_default();
                let successor = &replacement.successor.arn;
                let pause = rebind
                    .last_failure(binding, successor)
                    .map_or(TICK, |(_, pause)| pause * 2);
                rebind.phase = Phase::Starting;
                rebind.claim = Some((successor.clone(), binding.is_shared));
                let checks = Checks {
                    bound_group: Some(replacement.bound),
                    new_group: Some(NewGroup::Matches(replacement.successor.clone())),
                    occupancy: replacement.occupancy.clone(),
                    ..Checks::default()
                };
                let attempt = Attempt {
                    binding: binding.clone(),
                    new_group: Ok(successor.clone()),
                    checks,
                    counted,
                    pause,
                };
                self.spawn(self.clone().start(attempt));
            }
            Decision::Start { .. } | Decision::NotNow => {}
        }
    }

    /// Starts the rebind that a user asked for with the `rebind-to` annotation. It does not wait for the watcher's next
    /// pass, and the rate limit on rebinds neither delays it nor counts it.
    pub fn take_request(self: &Arc<Self>, binding: &Arc<Stored>) {
        let Some(asked) = &binding.rebind_request else {
            return;
        };
        let new_group = rebind::requested_group(binding, asked);
        let mut ledger = lock(&self.ledger);
        if ledger.is_busy_with(binding)
            || new_group
                .as_ref()
                .is_ok_and(|arn| ledger.must_wait(binding, arn))
        {
            return;
        }
        let rebind = ledger.rebinds.entry(key(binding)).or_default();
        rebind.phase = Phase::Starting;
        rebind.claim = new_group.clone().ok().map(|arn| (arn, binding.is_shared));
        let attempt = Attempt {
            binding: binding.clone(),
            new_group,
            checks: Checks::default(),
            counted: None,
            pause: TICK,
        };
        self.spawn(self.clone().start(attempt));
    }

    pub fn set_contested(self: &Arc<Self>, binding: &Arc<Stored>, is_contested: bool) {
        let rebinder = self.clone();
        let binding = binding.clone();
        self.spawn(async move { rebinder.shared.set_contested(&binding, is_contested).await });
    }

    fn decide(&self, ledger: &Ledger, binding: &Stored, replacement: &Replacement) -> Decision {
        let own = ledger.rebinds.get(&key(binding));
        let successor = &replacement.successor.arn;
        if ledger.is_busy_with(binding) || binding.rebind_request.is_some() {
            return Decision::NotNow;
        }
        let is_limited = match rebind::action(binding, replacement, true) {
            Action::Leave => return Decision::NotNow,
            Action::Refuse(why) => return Decision::Refuse(why),
            Action::Wait(hold) => return Decision::Defer(hold),
            Action::RebindAtOnce => false,
            Action::RebindWithinLimit => true,
        };
        if is_limited && let Some(hold) = self.limit_on(ledger, own) {
            return Decision::Defer(hold);
        }
        if ledger.must_wait(binding, successor) {
            return Decision::NotNow;
        }
        Decision::Start { is_limited }
    }

    fn limit_on(&self, ledger: &Ledger, own: Option<&Rebind>) -> Option<Hold> {
        let now = Timestamp::now();
        let in_words = |at: Timestamp| format!("{at:.0}");
        if let Some(until) = own
            .and_then(|own| own.cooldown_until)
            .filter(|until| *until > now)
        {
            return Some(Hold::Cooldown {
                until: in_words(until),
            });
        }
        let until = after(
            *ledger
                .limited
                .iter()
                .rev()
                .nth(self.limit.saturating_sub(1))?,
            LIMIT_WINDOW,
        );
        (until > now).then(|| Hold::Limit {
            limit: self.limit,
            until: in_words(until),
        })
    }

    async fn start(self: Arc<Self>, attempt: Attempt) {
        let Attempt {
            binding,
            new_group,
            checks,
            counted,
            pause,
        } = attempt;
        let key = key(&binding);
        let drafted = match new_group {
            Ok(arn) => self
                .shared
                .draft(&binding, &arn)
                .await
                .map_err(|error| error.to_string()),
            Err(why) => Err(why),
        };
        let is_rebound = match drafted {
            Ok(Some(record)) => self.run(&key, Job::new(&self.shared, record, checks)).await,
            Ok(None) => false,
            Err(why) => {
                self.shared.give_up(&binding, &why).await;
                false
            }
        };
        if !is_rebound {
            let mut ledger = lock(&self.ledger);
            ledger.limited.retain(|at| Some(*at) != counted);
            let pause = pause.min(self.interval * MAX_SWEEPS_AFTER_FAILURE);
            ledger.rebinds.entry(key).or_default().phase = Phase::Failed {
                binding,
                at: Instant::now(),
                pause,
            };
        }
    }

    /// Runs one rebind to its end, and returns whether the binding now exists again with a new target group.
    async fn run(&self, key: &Key, job: Job<'_>) -> bool {
        let on_progress = |progress: Progress| {
            lock(&self.ledger)
                .rebinds
                .entry(key.clone())
                .or_default()
                .phase = match progress {
                Progress::Waiting => Phase::Waiting,
                Progress::Held => Phase::Held,
                Progress::Stored => Phase::Recorded(Instant::now()),
            };
        };
        let is_rebound = job.run(on_progress).await;
        let mut ledger = lock(&self.ledger);
        let rebind = ledger.rebinds.entry(key.clone()).or_default();
        rebind.phase = Phase::Finished(Instant::now());
        if is_rebound {
            rebind.cooldown_until =
                Some(after(Timestamp::now(), self.interval * SWEEPS_AFTER_REBIND));
        }
        is_rebound
    }

    /// Resumes each stored rebind that this replica is not already running. It checks now and at each watch interval.
    pub async fn resume_records(self: &Arc<Self>) {
        loop {
            match self.shared.records.list(&self.shared.scope).await {
                Ok((records, unreadable)) => {
                    for (config_map, error) in &unreadable {
                        tracing::error!(config_map, error, "cannot read a rebind record");
                    }
                    self.resume(records, unreadable.len());
                }
                Err(error) => tracing::warn!(
                    error = error.to_string(),
                    "could not list the rebind records"
                ),
            }
            let patience = if lock(&self.ledger).has_resumed {
                self.interval
            } else {
                TICK * 4
            };
            sleep(patience).await;
        }
    }

    fn resume(self: &Arc<Self>, records: Vec<Record>, unreadable: usize) {
        let mut ledger = lock(&self.ledger);
        let now = Timestamp::now();
        ledger.unreadable_records = unreadable;
        ledger.has_resumed = true;
        ledger.limited.retain(|at| after(*at, LIMIT_WINDOW) > now);
        ledger.rebinds.retain(|_, rebind| {
            let has_failed =
                matches!(rebind.phase, Phase::Failed { at, .. } if at.elapsed() < LIMIT_WINDOW);
            rebind.holds_claim() || has_failed || rebind.cooldown_until > Some(now)
        });
        for record in records {
            let key = key(&record.binding());
            let rebind = ledger.rebinds.entry(key.clone()).or_default();
            match rebind.phase {
                Phase::Recorded(at) if at.elapsed() >= self.interval => {
                    let namespace = &record.namespace;
                    let name = &record.name;
                    let seconds = at.elapsed().as_secs();
                    tracing::warn!(namespace, name, seconds, "a rebind is unfinished");
                }
                _ if rebind.is_under_way() => {}
                _ => {
                    rebind.phase = Phase::Recorded(Instant::now());
                    rebind.claim = record
                        .new_arn()
                        .map(|arn| (arn, record.binding().is_shared));
                    let rebinder = self.clone();
                    self.spawn(async move {
                        rebinder
                            .run(&key, Job::resumed(&rebinder.shared, record))
                            .await
                    });
                }
            }
        }
    }

    pub fn is_waiting(&self, namespace: &str, name: &str) -> bool {
        let key = (
            BindingApi::Controller,
            namespace.to_owned(),
            name.to_owned(),
        );
        lock(&self.ledger)
            .rebinds
            .get(&key)
            .is_some_and(|rebind| matches!(rebind.phase, Phase::Waiting))
    }

    /// Sets the gauge of unfinished rebinds, and returns the namespace and name of each binding that has one.
    pub fn publish_pending(&self) -> Vec<(String, String)> {
        let ledger = lock(&self.ledger);
        let recorded = ledger
            .rebinds
            .iter()
            .filter(|(_, rebind)| matches!(rebind.phase, Phase::Recorded(_)));
        let pending: Vec<(String, String)> = recorded
            .map(|((_, namespace, name), _)| (namespace.clone(), name.clone()))
            .collect();
        self.shared
            .metrics
            .rebinds_pending(pending.len() + ledger.unreadable_records);
        pending
    }

    fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) {
        tokio::spawn(self.deposed.clone().run_until_cancelled_owned(work));
    }
}

fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}
