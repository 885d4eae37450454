//! Limits how many target group listings run at once. Each takes megabytes, and there may be hundreds of AWS accounts.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::budget::Priority;

const LISTINGS_AT_ONCE: usize = 8;
/// After this time, a running target group listing stops counting against the concurrency limit, so that slow AWS
/// accounts do not block other accounts.
const LONGEST_TURN: Duration = Duration::from_secs(5);

/// The hard limit on concurrent background listings, including those that have outlasted [`LONGEST_TURN`].
/// A listing may take a minute, so they would otherwise pile up when AWS is slow for all accounts.
const BACKGROUND_LISTINGS_HELD: usize = 3 * LISTINGS_AT_ONCE;

/// The concurrency limits for target group listings.
/// Admission requests have their own, so they never wait for the background watcher.
pub struct ListingTurns {
    admissions: Arc<Semaphore>,
    background: Arc<Semaphore>,
    background_held: Arc<Semaphore>,
    kept: Arc<Semaphore>,
}

/// A permit to run one target group listing. Dropping the permit releases it.
pub struct Turn {
    _end: oneshot::Sender<()>,
    _held: Option<OwnedSemaphorePermit>,
}

impl Default for ListingTurns {
    fn default() -> Self {
        Self {
            admissions: Arc::new(Semaphore::new(LISTINGS_AT_ONCE)),
            background: Arc::new(Semaphore::new(LISTINGS_AT_ONCE)),
            kept: Arc::new(Semaphore::new(LISTINGS_AT_ONCE)),
            background_held: Arc::new(Semaphore::new(BACKGROUND_LISTINGS_HELD)),
        }
    }
}

impl ListingTurns {
    /// Returns a permit to keep a listing in memory for reuse, unless too many are kept already.
    pub fn permit_to_keep(&self) -> Option<OwnedSemaphorePermit> {
        self.kept.clone().try_acquire_owned().ok()
    }

    pub async fn take(&self, priority: Priority) -> Turn {
        let mut held = None;
        let turns = if priority == Priority::Background {
            held = self.background_held.clone().acquire_owned().await.ok();
            &self.background
        } else {
            &self.admissions
        };
        let permit = turns.clone().acquire_owned().await;
        let (end, ended) = oneshot::channel();
        tokio::spawn(async move {
            drop(tokio::time::timeout(LONGEST_TURN, ended).await);
            drop(permit);
        });
        Turn {
            _end: end,
            _held: held,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_turn_comes_when_one_ends_or_has_taken_too_long() {
        let turns = ListingTurns::default();
        let began = Instant::now();
        let mut held =
            join_all((0..LISTINGS_AT_ONCE).map(|_| turns.take(Priority::Background))).await;
        held.pop();
        held.push(turns.take(Priority::Background).await);
        held.push(turns.take(Priority::Admission).await);
        assert_eq!(began.elapsed(), Duration::ZERO);
        turns.take(Priority::Background).await;
        assert_eq!(began.elapsed(), LONGEST_TURN);
    }

    #[tokio::test(start_paused = true)]
    async fn slow_listings_of_the_watcher_do_not_pile_up() {
        let turns = ListingTurns::default();
        let mut held =
            join_all((0..BACKGROUND_LISTINGS_HELD).map(|_| turns.take(Priority::Background))).await;
        let gets_one = async || {
            tokio::time::timeout(LONGEST_TURN * 10, turns.take(Priority::Background))
                .await
                .is_ok()
        };
        assert!(!gets_one().await);
        held.pop();
        assert!(gets_one().await);
    }
}
