//! Rebinding: the one place where arnhook deletes something. This file decides when; `steps` does it.

mod record;
mod steps;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use self::record::{Record, Records};
use self::steps::{Start, Steps};
use super::events::Events;
use super::{Stored, Watcher};
use crate::target_group::GroupArn;

const LIMIT_WINDOW: Duration = Duration::from_mins(10);
/// Sweeps before the same binding is rebound again, so that a group that flaps cannot churn it.
const SWEEPS_AFTER_REBIND: u32 = 10;
/// Sweeps before another dry run, each of which costs AWS calls.
const SWEEPS_AFTER_FAILURE: u32 = 4;

pub struct Rebinder {
    steps: Arc<Steps>,
    limit: usize,
    interval: Duration,
    started: VecDeque<Instant>,
    /// By namespace and name, which outlive a rebind.
    resting_until: HashMap<(String, String), Instant>,
    /// By UID, the failure last reported.
    failures: HashMap<String, String>,
    /// By the old binding's UID. Dropping `tasks` stops them; the next leader goes on from their records.
    under_way: HashMap<String, AbortHandle>,
    /// By the same UID, the group that each is moving to.
    targets: HashMap<String, GroupArn>,
    tasks: JoinSet<()>,
}

impl Rebinder {
    pub fn new(watcher: &Watcher, events: Events) -> Self {
        let steps = Steps {
            client: watcher.client.clone(),
            records: Records::new(&watcher.client, &watcher.namespace),
            aws: watcher.aws.clone(),
            metrics: watcher.metrics.clone(),
            events,
        };
        Self {
            steps: Arc::new(steps),
            limit: watcher.settings.rebind_limit.into(),
            interval: watcher.settings.watch_interval,
            started: VecDeque::new(),
            resting_until: HashMap::new(),
            failures: HashMap::new(),
            under_way: HashMap::new(),
            targets: HashMap::new(),
            tasks: JoinSet::new(),
        }
    }

    /// Takes up the records that nobody is working on.
    pub async fn resume(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        self.under_way.retain(|_, task| !task.is_finished());
        self.targets.retain(|uid, _| self.under_way.contains_key(uid));
        match self.steps.records.list().await {
            Ok(records) => records.into_iter().for_each(|record| self.finish(record, false)),
            Err(error) => tracing::warn!(error = error.to_string(), "could not list the rebind records"),
        }
    }

    pub async fn start_all(&mut self, mut replaced: Vec<&Stored>) {
        let now = Instant::now();
        self.started.retain(|at| now - *at < LIMIT_WINDOW);
        self.resting_until.retain(|_, until| *until > now);
        self.failures.retain(|uid, _| replaced.iter().any(|binding| binding.uid == *uid));
        // Those that keep failing must not use up every attempt.
        replaced.sort_by_key(|binding| self.failures.contains_key(&binding.uid));
        let mut attempts = 0;
        for binding in replaced.into_iter().filter(|binding| binding.may_rebind) {
            let key = (binding.namespace.clone(), binding.name.clone());
            if self.resting_until.contains_key(&key) || self.under_way.contains_key(&binding.uid) {
                continue;
            }
            if self.started.len().max(self.under_way.len()).max(attempts) >= self.limit {
                tracing::warn!(limit = self.limit, "at the limit on rebinds; the rest must wait");
                return self.steps.metrics.rebind("deferred");
            }
            attempts += 1;
            let sweeps = match self.steps.start(binding, &self.targets).await {
                Ok(Start::NotNeeded) => continue,
                Ok(Start::Recorded(record, target)) => {
                    self.targets.insert(record.uid.clone(), target);
                    self.started.push_back(now);
                    self.finish(*record, true);
                    SWEEPS_AFTER_REBIND
                }
                Err(error) => {
                    let note = format!("Nothing was deleted: {error}");
                    self.steps.metrics.rebind("failed");
                    if self.failures.insert(binding.uid.clone(), note.clone()).as_ref() != Some(&note) {
                        self.steps.events.rebind_failed(binding.into(), &note).await;
                    }
                    SWEEPS_AFTER_FAILURE
                }
            };
            self.resting_until.insert(key, now + self.interval * sweeps);
        }
    }

    fn finish(&mut self, record: Record, is_new: bool) {
        let start = || self.tasks.spawn(self.steps.clone().finish(record.clone(), is_new));
        self.under_way.entry(record.uid.clone()).or_insert_with(start);
    }
}
