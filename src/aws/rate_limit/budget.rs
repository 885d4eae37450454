//! A token-bucket rate limiter (the budget) for arnhook's AWS calls.
//! The controller needs the same AWS rate limit to register targets, so arnhook uses only part of it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::lock;

/// The lowest fraction of its configured call rate that arnhook slows to. Each throttled call halves the rate.
const MIN_SHARE: f64 = 0.2;
const SHARE_REGAINED_PER_SECOND: f64 = 0.05;
/// How long rate limit tokens stay reserved after a wait ends, so that the waiting task can wake up and take them.
const HANDOVER: Duration = Duration::from_millis(20);
const RECENTLY: Duration = Duration::from_millis(500);
/// The longest that low-priority lookups yield to normal admission requests before they get one AWS call.
const LONGEST_LOW_PRIORITY_WAIT: Duration = Duration::from_secs(2);
/// How many batches of lookups a namespace may have queued before further batches get low priority. It allows one for
/// each kind of ELBv2 lookup, so only a namespace that uses many IAM roles at once exceeds it.
const BATCHES_PER_NAMESPACE: u32 = 5;
/// The largest fraction of the AWS call rate that all namespaces whose lookups keep failing may use together.
const SHARE_WHEN_FAILING: f64 = 0.25;
/// The fraction of the AWS call rate that background work gets even while admission requests are waiting.
const SHARE_FOR_BACKGROUND: f64 = 0.2;

#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    /// The sustained rate, in AWS calls per second.
    pub rate: f64,
    pub burst: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Admission,
    /// The priority of a namespace with too many batches queued. It gets the calls that other namespaces leave unused.
    Low,
    /// The priority of a namespace whose lookups keep failing.
    /// It yields to other namespaces and has a lower rate limit.
    Failing,
    /// The priority of background work, which is guaranteed a fraction of the call rate. Beyond that fraction, it
    /// leaves half of the burst unused, and takes nothing while an admission request is waiting.
    Background,
}

pub struct Budget {
    rate_limit: RateLimit,
    bucket: Mutex<Bucket>,
    /// The number of batches in each namespace that are waiting for AWS calls or making them.
    queue: Mutex<HashMap<Arc<str>, u32>>,
}

/// A batch's entry in the rate limiter's queue. The batch holds the entry until its AWS calls are done.
pub struct QueueEntry {
    budget: Arc<Budget>,
    namespace: Arc<str>,
    pub priority: Priority,
    /// How many other batches may get an AWS call before this batch does.
    ahead: u32,
}

impl QueueEntry {
    pub fn gets_a_call_by(&self, deadline: Instant) -> bool {
        self.budget.wait_for(self.ahead + 1) <= deadline.saturating_duration_since(Instant::now())
    }
}

impl Drop for QueueEntry {
    fn drop(&mut self) {
        let mut queue = lock(&self.budget.queue);
        match queue.get_mut(&self.namespace) {
            Some(batches) if *batches > 1 => *batches -= 1,
            _ => drop(queue.remove(&self.namespace)),
        }
    }
}

struct Bucket {
    /// The tokens available, one per AWS call. Negative if background work took its share from an empty bucket.
    tokens: f64,
    /// The tokens in a second, slower bucket. A call with [`Priority::Failing`] needs a token from both buckets.
    failing_tokens: f64,
    share: f64,
    at: Instant,
    /// The time until which an admission request of normal priority is waiting for tokens.
    wanted_until: Option<Instant>,
    /// The time until which a low-priority lookup is waiting for tokens.
    low_priority_until: Option<Instant>,
    last_low_priority_call: Instant,
    background_until: Option<Instant>,
    last_background_call: Instant,
}

impl Budget {
    pub fn new(rate_limit: RateLimit) -> Self {
        let bucket = Bucket {
            tokens: rate_limit.burst.into(),
            failing_tokens: rate_limit.burst.into(),
            share: 1.0,
            at: Instant::now(),
            wanted_until: None,
            low_priority_until: None,
            last_low_priority_call: Instant::now(),
            background_until: None,
            last_background_call: Instant::now(),
        };
        Self {
            rate_limit,
            bucket: Mutex::new(bucket),
            queue: Mutex::default(),
        }
    }

    /// Adds a batch of lookups to the rate limiter's queue. A batch that serves several namespaces counts against the
    /// namespace with the fewest queued batches.
    pub fn enqueue<'a>(
        self: &Arc<Self>,
        namespaces: impl Iterator<Item = &'a Arc<str>>,
        priority: Priority,
    ) -> QueueEntry {
        let mut queue = lock(&self.queue);
        let namespace = namespaces
            .min_by_key(|namespace| queue.get(*namespace))
            .cloned()
            .unwrap_or_default();
        let is_over_share = queue
            .get(&namespace)
            .is_some_and(|batches| *batches >= BATCHES_PER_NAMESPACE);
        let priority = if is_over_share && priority == Priority::Admission {
            Priority::Low
        } else {
            priority
        };
        let is_ahead =
            |batches: &&u32| priority != Priority::Admission || **batches <= BATCHES_PER_NAMESPACE;
        let ahead = queue.values().filter(is_ahead).sum();
        *queue.entry(namespace.clone()).or_default() += 1;
        QueueEntry {
            budget: self.clone(),
            namespace,
            priority,
            ahead,
        }
    }

    /// Waits until the rate limit allows one AWS call, and takes the token for that call.
    pub async fn spend(&self, priority: Priority) {
        loop {
            let wait = self.with_bucket(|bucket| {
                let wait = self.claim(bucket, 1, priority);
                if wait.is_zero() {
                    bucket.tokens -= 1.0;
                    match priority {
                        Priority::Admission => {}
                        Priority::Low => bucket.last_low_priority_call = bucket.at,
                        Priority::Failing => {
                            bucket.last_low_priority_call = bucket.at;
                            bucket.failing_tokens -= 1.0;
                        }
                        Priority::Background => bucket.last_background_call = bucket.at,
                    }
                }
                wait
            });
            if wait.is_zero() {
                return;
            }
            tokio::time::sleep(wait).await;
        }
    }

    /// Returns how long until the rate limiter has `calls` tokens, if nothing else spends any.
    pub fn wait_for(&self, calls: u32) -> Duration {
        self.with_bucket(|bucket| self.time_until(bucket, calls.into()))
    }

    /// Returns how long a batch must wait for `calls` tokens, and makes lower priorities yield during that wait.
    pub fn reserve(&self, calls: u32, priority: Priority) -> Duration {
        self.with_bucket(|bucket| self.claim(bucket, calls.min(self.rate_limit.burst), priority))
    }

    /// Whether work of this priority is being delayed by arnhook's own rate limit rather than by AWS.
    pub fn is_short(&self, priority: Priority) -> bool {
        self.with_bucket(|bucket| {
            let is_wanted = bucket
                .wanted_until
                .max(bucket.low_priority_until)
                .is_some_and(|until| until + RECENTLY > bucket.at);
            is_wanted
                || (priority == Priority::Failing && bucket.failing_tokens < 2.0)
                || (priority == Priority::Background
                    && bucket.tokens < f64::from(2 + self.rate_limit.burst / 2))
        })
    }

    /// Whether background work is waiting for tokens, and so could use any call that admission requests save.
    pub fn has_backlog(&self) -> bool {
        self.with_bucket(|bucket| bucket.background_until > Some(bucket.at))
    }

    /// Whether AWS throttled arnhook so recently that arnhook's call rate has not yet recovered.
    pub fn is_throttled(&self) -> bool {
        self.with_bucket(|bucket| bucket.share < 1.0)
    }

    /// Returns how long the rate limiter takes to gain `calls` tokens at its full rate.
    pub fn time_to_earn(&self, calls: u32) -> Duration {
        self.time_for(calls.into(), 1.0)
    }

    pub fn note_throttled(&self) {
        self.with_bucket(|bucket| {
            bucket.share = (bucket.share / 2.0).max(MIN_SHARE);
            bucket.tokens = bucket.tokens.min(0.0);
        });
    }

    fn claim(&self, bucket: &mut Bucket, calls: u32, priority: Priority) -> Duration {
        let now = bucket.at;
        let until = |time: Option<Instant>| time.unwrap_or(now).saturating_duration_since(now);
        // While a namespace whose lookups keep failing waits for its own lower rate limit, it reserves no tokens from
        // the main bucket, so that background work can use them.
        if priority == Priority::Failing && bucket.failing_tokens < calls.into() {
            return self.time_for(f64::from(calls) - bucket.failing_tokens, SHARE_WHEN_FAILING);
        }
        let (wait, wanted_until) = match priority {
            Priority::Admission => (
                self.time_until(bucket, calls.into()),
                &mut bucket.wanted_until,
            ),
            Priority::Low | Priority::Failing => {
                let yields_until = bucket.wanted_until.min(Some(
                    bucket.last_low_priority_call + LONGEST_LOW_PRIORITY_WAIT,
                ));
                (
                    self.time_until(bucket, calls.into())
                        .max(until(yields_until)),
                    &mut bucket.low_priority_until,
                )
            }
            Priority::Background => {
                let kept = self.rate_limit.burst / 2;
                let others = until(bucket.wanted_until.max(bucket.low_priority_until));
                let interval = self.time_for(1.0, SHARE_FOR_BACKGROUND * bucket.share);
                let until_due = interval.saturating_sub(now - bucket.last_background_call);
                (
                    self.time_until(bucket, f64::from(calls + kept))
                        .max(others)
                        .min(until_due),
                    &mut bucket.background_until,
                )
            }
        };
        if !wait.is_zero() {
            *wanted_until = (*wanted_until).max(now.checked_add(wait.saturating_add(HANDOVER)));
        }
        wait
    }

    fn time_until(&self, bucket: &Bucket, tokens: f64) -> Duration {
        self.time_for(tokens - bucket.tokens, bucket.share)
    }

    /// Returns how long the rate limiter takes to gain `tokens` at the fraction `share` of its full rate.
    fn time_for(&self, tokens: f64, share: f64) -> Duration {
        Duration::try_from_secs_f64(tokens.max(0.0) / (self.rate_limit.rate * share))
            .unwrap_or(Duration::MAX)
    }

    fn with_bucket<T>(&self, action: impl FnOnce(&mut Bucket) -> T) -> T {
        let mut bucket = lock(&self.bucket);
        let now = Instant::now();
        let elapsed = (now - bucket.at).as_secs_f64();
        let share = (bucket.share + elapsed * SHARE_REGAINED_PER_SECOND).min(1.0);
        let earned = elapsed * self.rate_limit.rate * f64::midpoint(bucket.share, share);
        let burst = f64::from(self.rate_limit.burst);
        *bucket = Bucket {
            tokens: (bucket.tokens + earned).min(burst),
            failing_tokens: (bucket.failing_tokens + earned * SHARE_WHEN_FAILING).min(burst),
            share,
            at: now,
            ..*bucket
        };
        action(&mut bucket)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT: RateLimit = RateLimit {
        rate: 5.0,
        burst: 20,
    };

    /// Runs on tokio's paused clock, so no time really passes.
    async fn calls_within(
        seconds: f64,
        budget: &Budget,
        priority: Priority,
        throttled: bool,
    ) -> u32 {
        let mut calls = 0;
        let spending = async {
            loop {
                budget.spend(priority).await;
                calls += 1;
                if throttled {
                    budget.note_throttled();
                }
            }
        };
        let _: Result<(), _> =
            tokio::time::timeout(Duration::from_secs_f64(seconds), spending).await;
        calls
    }

    #[tokio::test(start_paused = true)]
    async fn allows_the_burst_and_then_the_rate() {
        assert_eq!(
            calls_within(10.1, &Budget::new(DEFAULT), Priority::Admission, false).await,
            70
        );
    }

    #[tokio::test(start_paused = true)]
    async fn one_who_gives_way_gets_all_when_alone_and_otherwise_a_turn() {
        let budget = Budget::new(DEFAULT);
        assert_eq!(calls_within(10.1, &budget, Priority::Low, false).await, 70);
        let saving_up = async {
            loop {
                tokio::time::sleep(budget.reserve(5, Priority::Admission)).await;
                calls_within(0.001, &budget, Priority::Admission, false).await;
            }
        };
        let calls = tokio::select! {
            biased;
            calls = saving_up => calls,
            calls = calls_within(21.0, &budget, Priority::Low, false) => calls,
        };
        assert!((5..=11).contains(&calls), "{calls} of 105");
    }

    #[tokio::test(start_paused = true)]
    async fn takes_less_while_throttled_and_recovers() {
        let budget = Budget::new(DEFAULT);
        assert!((5..=15).contains(&calls_within(10.0, &budget, Priority::Admission, true).await));
        tokio::time::advance(Duration::from_secs(30)).await;
        assert_eq!(
            calls_within(10.1, &budget, Priority::Admission, false).await,
            70
        );
    }

    #[tokio::test(start_paused = true)]
    async fn background_work_gets_a_fifth_of_the_rate_and_no_more_while_admissions_wait() {
        let budget = Budget::new(DEFAULT);
        let (admissions, background) = tokio::join!(
            calls_within(20.1, &budget, Priority::Admission, false),
            calls_within(20.1, &budget, Priority::Background, false)
        );
        assert!(
            (19..=20).contains(&background) && (119..=121).contains(&(admissions + background)),
            "{admissions} and {background}"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn failing_namespaces_get_a_quarter_of_the_rate_and_the_watcher_the_rest() {
        let budget = Budget::new(DEFAULT);
        assert_eq!(
            calls_within(20.1, &budget, Priority::Failing, false).await,
            20 + 25
        );
        let (failing, background) = tokio::join!(
            calls_within(20.0, &budget, Priority::Failing, false),
            calls_within(20.0, &budget, Priority::Background, false)
        );
        assert!(
            (24..=25).contains(&failing) && background >= 75,
            "{failing} and {background}"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn background_work_leaves_half_the_burst_to_admissions() {
        let budget = Budget::new(DEFAULT);
        assert_eq!(
            calls_within(2.1, &budget, Priority::Background, false).await,
            20
        );
        assert_eq!(
            calls_within(0.01, &budget, Priority::Admission, false).await,
            10
        );
    }
}
