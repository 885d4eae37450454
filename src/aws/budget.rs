//! Our share of AWS's read bucket, which upstream needs too in order to register targets.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::lock;

/// Each throttled call halves our share of the rate, down to this.
const MIN_SHARE: f64 = 0.2;
const SHARE_REGAINED_PER_SECOND: f64 = 0.05;
/// Time for an admission that has waited to wake up and take its tokens.
const HANDOVER: Duration = Duration::from_millis(20);
const RECENTLY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    /// Calls a second.
    pub rate: f64,
    pub burst: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Admission,
    /// Leaves half of the burst untouched, and all of it while an admission waits.
    Background,
}

pub struct Budget {
    rate_limit: RateLimit,
    bucket: Mutex<Bucket>,
}

struct Bucket {
    tokens: f64,
    share: f64,
    at: Instant,
    /// Until when an admission is waiting for tokens.
    wanted_until: Option<Instant>,
}

impl Budget {
    pub fn new(rate_limit: RateLimit) -> Self {
        let bucket = Bucket {
            tokens: rate_limit.burst.into(),
            share: 1.0,
            at: Instant::now(),
            wanted_until: None,
        };
        Self {
            rate_limit,
            bucket: Mutex::new(bucket),
        }
    }

    /// Waits for a token and spends it.
    pub async fn spend(&self, priority: Priority) {
        loop {
            let wait = self.with_bucket(|bucket| {
                let wait = match priority {
                    Priority::Admission => self.claim(bucket, 1),
                    Priority::Background => {
                        let wanted = bucket
                            .wanted_until
                            .map(|until| until.saturating_duration_since(bucket.at));
                        self.time_until(bucket, f64::from(1 + self.rate_limit.burst / 2))
                            .max(wanted.unwrap_or_default())
                    }
                };
                if wait.is_zero() {
                    bucket.tokens -= 1.0;
                }
                wait
            });
            if wait.is_zero() {
                return;
            }
            tokio::time::sleep(wait).await;
        }
    }

    /// How long until `calls` tokens are there, if nobody else spends any.
    pub fn wait_for(&self, calls: u32) -> Duration {
        self.with_bucket(|bucket| self.time_until(bucket, calls.into()))
    }

    /// The same for an admission that is going to wait, so that background work leaves those tokens alone.
    pub fn reserve(&self, calls: u32) -> Duration {
        self.with_bucket(|bucket| self.claim(bucket, calls.min(self.rate_limit.burst)))
    }

    /// Whether it is the budget, and not AWS, that work is waiting for.
    pub fn is_short(&self, priority: Priority) -> bool {
        self.with_bucket(|bucket| {
            let is_wanted = bucket
                .wanted_until
                .is_some_and(|until| until + RECENTLY > bucket.at);
            is_wanted
                || (priority == Priority::Background
                    && bucket.tokens < f64::from(2 + self.rate_limit.burst / 2))
        })
    }

    /// Whether AWS has throttled us so lately that the rate has not recovered.
    pub fn is_throttled(&self) -> bool {
        self.with_bucket(|bucket| bucket.share < 1.0)
    }

    /// How long the full rate takes to earn `calls`.
    pub fn time_to_earn(&self, calls: u32) -> Duration {
        Duration::try_from_secs_f64(f64::from(calls) / self.rate_limit.rate)
            .unwrap_or(Duration::MAX)
    }

    pub fn note_throttled(&self) {
        self.with_bucket(|bucket| {
            bucket.share = (bucket.share / 2.0).max(MIN_SHARE);
            bucket.tokens = 0.0;
        });
    }

    fn claim(&self, bucket: &mut Bucket, calls: u32) -> Duration {
        let wait = self.time_until(bucket, calls.into());
        if !wait.is_zero() {
            bucket.wanted_until = bucket
                .wanted_until
                .max(bucket.at.checked_add(wait + HANDOVER));
        }
        wait
    }

    fn time_until(&self, bucket: &Bucket, tokens: f64) -> Duration {
        let seconds = (tokens - bucket.tokens).max(0.0) / (self.rate_limit.rate * bucket.share);
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }

    fn with_bucket<T>(&self, action: impl FnOnce(&mut Bucket) -> T) -> T {
        let mut bucket = lock(&self.bucket);
        let now = Instant::now();
        let elapsed = (now - bucket.at).as_secs_f64();
        let share = (bucket.share + elapsed * SHARE_REGAINED_PER_SECOND).min(1.0);
        let earned = elapsed * self.rate_limit.rate * f64::midpoint(bucket.share, share);
        *bucket = Bucket {
            tokens: (bucket.tokens + earned).min(self.rate_limit.burst.into()),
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
    async fn background_work_takes_nothing_while_an_admission_saves_up() {
        let budget = Budget::new(DEFAULT);
        calls_within(0.01, &budget, Priority::Background, false).await;
        assert!(!budget.reserve(15).is_zero());
        assert_eq!(
            calls_within(1.0, &budget, Priority::Background, false).await,
            0
        );
        assert_eq!(
            calls_within(0.01, &budget, Priority::Admission, false).await,
            15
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
