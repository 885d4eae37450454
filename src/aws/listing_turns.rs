//! A listing of an account's groups takes megabytes while it is worked on, and there may be hundreds of accounts.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

use super::budget::Priority;

const LISTINGS_AT_ONCE: usize = 8;
/// After this long a listing no longer counts, so that slow accounts hold up no other.
const LONGEST_TURN: Duration = Duration::from_secs(5);

/// Apart, so that no admission waits for the watcher.
pub struct ListingTurns {
    admissions: Arc<Semaphore>,
    background: Arc<Semaphore>,
}

/// Dropping it ends the turn.
pub struct Turn {
    _end: oneshot::Sender<()>,
}

impl Default for ListingTurns {
    fn default() -> Self {
        Self {
            admissions: Arc::new(Semaphore::new(LISTINGS_AT_ONCE)),
            background: Arc::new(Semaphore::new(LISTINGS_AT_ONCE)),
        }
    }
}

impl ListingTurns {
    pub async fn take(&self, priority: Priority) -> Turn {
        let turns = if priority == Priority::Background {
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
        Turn { _end: end }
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
}
