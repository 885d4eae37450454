//! Watching the bindings of one role: a sweep of all at each interval, and quick looks at those that opted in.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::Leader;
pub mod occupancy;
mod pace;
pub mod sweep;

use self::pace::{Costs, Pace};
use self::sweep::{Confirmation, Sightings, Sweep, Watched};
use crate::aws::{Account, TargetGroups};
use crate::kinds::binding::Stored;
use crate::kinds::binding::state::{self, Finding};
use crate::resources::Role;
use crate::resources::target_group::{GroupArn, Observation};
use crate::sync::lock;

/// What a round may take even when the interval is shorter, as it only gets the calls that admissions leave.
const MIN_ROUND_TIME: Duration = Duration::from_secs(100);
/// With one more interval, a retag of a bound group is noticed within five minutes.
const TAG_REFRESH_TIME: Duration = Duration::from_secs(265);
/// Reading targets takes calls for each group, so the first rebinds do not wait for all of them.
const MAX_TARGET_READS: usize = 40;
const MAX_TARGET_REREADS: usize = 3;
/// A failed call has been tried three times.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub struct Assignment {
    pub bindings: Arc<[Arc<Stored>]>,
    /// How many roles with bindings that opted in share this account.
    pub roles: usize,
}

/// A finding that a second read has confirmed. It stands while the listing shows the same.
struct Confirmed {
    binding: Arc<Stored>,
    seen: Observation,
    finding: Finding,
    at: Instant,
}

pub struct AccountWatcher {
    leader: Arc<Leader>,
    role: Option<Role>,
    /// Held, so that its session and its remembered tags last however many roles there are.
    account: Arc<Account>,
    /// By UID, the bindings that are not `Current`.
    confirmed: HashMap<String, Confirmed>,
    /// By UID, the bindings that opted in and are `Current` on a group in service.
    steady: HashMap<String, Arc<Stored>>,
    /// By UID, for the bindings that are not `Current`.
    sightings: HashMap<String, Sightings>,
    refresh_calls_per_second: f64,
    /// There are changes left that the last round had no room for.
    is_behind: bool,
}

impl AccountWatcher {
    pub fn new(leader: Arc<Leader>, role: Option<Role>) -> Self {
        let account = leader.aws.account(role.as_ref());
        Self {
            leader,
            role,
            account,
            confirmed: HashMap::new(),
            steady: HashMap::new(),
            sightings: HashMap::new(),
            refresh_calls_per_second: 0.0,
            is_behind: false,
        }
    }

    /// `swept` is told when each sweep ends.
    pub async fn run(
        mut self,
        assignment: watch::Receiver<Assignment>,
        swept: watch::Sender<Option<Timestamp>>,
    ) {
        let interval = self.leader.interval;
        let (mut swept_at, mut looked_at): (Option<Instant>, Instant) = (None, Instant::now());
        loop {
            let Assignment { bindings, roles } = assignment.borrow().clone();
            let policy = lock(&self.leader.policy).clone();
            let all: Vec<Watched<'_>> = bindings
                .iter()
                .flat_map(|b| Watched::new(b, policy.as_deref()))
                .collect();
            let opted_in: Vec<Watched<'_>> = all
                .iter()
                .copied()
                .filter(|w| self.leader.rebinds(w.binding))
                .collect();
            let pace = (!opted_in.is_empty()).then(|| self.pace(&opted_in, roles));

            let now = Instant::now();
            let next_sweep = swept_at.map_or(now, |at| at + interval);
            let next = pace
                .as_ref()
                .map_or(next_sweep, |pace| next_sweep.min(looked_at + pace.period));
            if all.is_empty() || (now < next && !self.is_behind) {
                sleep(
                    next.saturating_duration_since(now)
                        .clamp(Duration::from_millis(10), LONGEST_SLEEP),
                )
                .await;
                continue;
            }
            looked_at = now;
            match pace {
                // The last look before a sweep is due gives way to it, so that the two share a listing.
                Some(pace) if now + pace.period <= next_sweep && !self.is_behind => {
                    self.look(&opted_in, &pace).await
                }
                _ => {
                    self.sweep(&all, swept_at.replace(now).map(|at| now - at))
                        .await;
                    swept.send_replace(Some(Timestamp::now()));
                }
            }
        }
    }

    fn pace(&self, opted_in: &[Watched<'_>], roles: usize) -> Pace {
        let is_steady =
            |watched: &Watched<'_>| self.steady.get(&watched.binding.uid) == Some(watched.binding);
        pace::choose(&Costs {
            interval: self.leader.interval,
            calls_to_list: self.account.target_groups.calls_to_list(),
            calls_to_describe: opted_in
                .iter()
                .all(is_steady)
                .then(|| TargetGroups::calls_to_describe(opted_in.len())),
            refresh_calls_per_second: self.refresh_calls_per_second,
            roles,
        })
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.leader.interval.max(MIN_ROUND_TIME)
    }

    /// A failure here is left for the next sweep to report.
    async fn look(&mut self, opted_in: &[Watched<'_>], pace: &Pace) {
        if pace.by_arn {
            let arns: HashSet<GroupArn> = opted_in
                .iter()
                .map(|watched| watched.query.bound.clone())
                .collect();
            match self
                .account
                .target_groups
                .are_in_service(&Vec::from_iter(arns), self.deadline())
                .await
            {
                Ok(true) => return,
                Ok(false) => {}
                Err(_) => return sleep(PAUSE_AFTER_FAILURE).await,
            }
        }
        let (leader, role) = (self.leader.clone(), self.role.clone());
        match Sweep::begin(
            &leader.aws,
            leader.rebinding_client(),
            role.as_ref(),
            self.deadline(),
        )
        .await
        {
            Ok(mut sweep) => self.judge(&mut sweep, opted_in).await,
            Err(_) => sleep(PAUSE_AFTER_FAILURE).await,
        }
    }

    async fn sweep(&mut self, all: &[Watched<'_>], since_last: Option<Duration>) {
        let uids: HashSet<&str> = all
            .iter()
            .map(|watched| watched.binding.uid.as_str())
            .collect();
        self.confirmed.retain(|uid, _| uids.contains(uid.as_str()));
        self.steady.retain(|uid, _| uids.contains(uid.as_str()));
        self.sightings.retain(|uid, _| uids.contains(uid.as_str()));
        self.is_behind = false;
        let (leader, role) = (self.leader.clone(), self.role.clone());
        let mut sweep = match Sweep::begin(
            &leader.aws,
            leader.rebinding_client(),
            role.as_ref(),
            self.deadline(),
        )
        .await
        {
            Ok(sweep) => sweep,
            Err(failure) => {
                let unknown = Finding::Unknown(failure.to_string());
                return all
                    .iter()
                    .for_each(|watched| leader.reporter.finding(watched.binding, &unknown));
            }
        };
        // Those whose outage may have begun do not wait for the tags of the others.
        let in_service = sweep.groups_in_service();
        let is_urgent =
            |w: &Watched<'_>| leader.rebinds(w.binding) && !in_service.contains(w.query.bound);
        let (urgent, rest): (Vec<Watched<'_>>, Vec<Watched<'_>>) =
            all.iter().partition(|watched| is_urgent(watched));
        self.judge(&mut sweep, &urgent).await;
        if let Some(since_last) = since_last {
            match sweep
                .refresh_tags(all, since_last.div_duration_f64(TAG_REFRESH_TIME))
                .await
            {
                Ok(calls) => {
                    self.refresh_calls_per_second =
                        calls as f64 / since_last.max(leader.interval / 2).as_secs_f64()
                }
                Err(failure) => tracing::warn!(
                    error = failure.to_string(),
                    "could not read the groups' tags again"
                ),
            }
        }
        self.judge(&mut sweep, &rest).await;
    }

    async fn judge(&mut self, sweep: &mut Sweep<'_>, bindings: &[Watched<'_>]) {
        if bindings.is_empty() {
            return;
        }
        let mut doubtful = Vec::new();
        let mut due_for_rereading = Vec::new();
        let mut target_reads = 0;
        for (&watched, recalled) in bindings.iter().zip(sweep.recall(bindings).await) {
            let binding = watched.binding;
            let seen = match recalled {
                Ok(seen) if state::is_current(&seen) => {
                    let current = Confirmation {
                        finding: Finding::Current,
                        seen: Some(seen),
                        sightings: Sightings::default(),
                    };
                    self.settle(binding, current);
                    continue;
                }
                Ok(seen) => seen,
                Err(unknown) => {
                    self.leader.reporter.finding(binding, &unknown);
                    continue;
                }
            };
            let reads_targets = sweep.reads_targets(&watched, &seen);
            let known = self
                .confirmed
                .get(&binding.uid)
                .filter(|known| known.binding == *binding && known.seen == seen);
            if let Some(known) =
                known.filter(|known| !self.leader.is_rebind_due(binding, &known.finding))
            {
                // Targets come and go without a trace in the listing.
                let patience =
                    self.leader.interval * if self.leader.rebinds(binding) { 1 } else { 10 };
                if reads_targets && known.at.elapsed() >= patience {
                    due_for_rereading.push((known.at, watched));
                }
                self.leader.note(binding, &known.finding, false);
            } else if reads_targets && target_reads == MAX_TARGET_READS {
                self.is_behind = true;
            } else {
                target_reads += usize::from(reads_targets);
                doubtful.push(watched);
            }
        }
        due_for_rereading.sort_by_key(|(read_at, _)| *read_at);
        doubtful.extend(
            due_for_rereading
                .into_iter()
                .take(MAX_TARGET_REREADS)
                .map(|(_, watched)| watched),
        );
        let earlier = |binding: &Stored| {
            self.sightings
                .get(&binding.uid)
                .cloned()
                .unwrap_or_default()
        };
        for (watched, confirmation) in doubtful.iter().zip(sweep.confirm(&doubtful, earlier).await)
        {
            // Else a fault would have the same bindings tried again without a pause.
            self.is_behind &= confirmation.seen.is_some();
            self.settle(watched.binding, confirmation);
        }
    }

    fn settle(&mut self, binding: &Arc<Stored>, confirmation: Confirmation) {
        let Confirmation {
            finding,
            seen,
            sightings,
        } = confirmation;
        self.leader.note(binding, &finding, true);
        self.confirmed.remove(&binding.uid);
        self.steady.remove(&binding.uid);
        let Some(seen) = seen else { return };
        if finding == Finding::Current {
            self.leader.mark(binding, false);
            self.sightings.remove(&binding.uid);
        } else {
            self.leader.mark(binding, sightings.is_contested);
            self.sightings.insert(binding.uid.clone(), sightings);
        }
        if finding != Finding::Current {
            let confirmed = Confirmed {
                binding: binding.clone(),
                seen,
                finding,
                at: Instant::now(),
            };
            self.confirmed.insert(binding.uid.clone(), confirmed);
        } else if self.leader.rebinds(binding)
            && seen.bound.is_some_and(|group| group.is_in_service())
        {
            self.steady.insert(binding.uid.clone(), binding.clone());
        }
    }
}
