//! Briefly caches an AWS listing made for one admission request, so that the next requests need not list again.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::sync::lock;

/// How long cached AWS data may be reused, counted from when the read began.
pub const REUSED_FOR: Duration = Duration::from_secs(10);

pub struct Recent<T>(Mutex<Option<Kept<T>>>);

struct Kept<T> {
    value: Weak<T>,
    expires_at: Instant,
    /// The task that owns the cached value, and frees it on expiry even if no further request arrives.
    _owner: AbortOnDropHandle<()>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Send + Sync + 'static> Recent<T> {
    /// Replaces the cached value with `value`, whose read from AWS started at `began`. Holds `permit`, which limits how
    /// many values are in memory, until `value` expires or is replaced.
    pub fn keep(&self, value: Arc<T>, began: Instant, permit: impl Send + 'static) {
        let expires_at = began + REUSED_FOR;
        *lock(&self.0) = Some(Kept {
            value: Arc::downgrade(&value),
            expires_at,
            _owner: AbortOnDropHandle::new(tokio::spawn(async move {
                sleep_until(expires_at).await;
                drop((value, permit));
            })),
        });
    }

    pub fn get(&self) -> Option<Arc<T>> {
        let kept = lock(&self.0);
        kept.as_ref()
            .filter(|kept| Instant::now() < kept.expires_at)?
            .value
            .upgrade()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_value_is_given_out_and_held_for_ten_seconds_from_when_its_read_began() {
        let (recent, value, began) = (Recent::default(), Arc::new(1), Instant::now());
        sleep_until(began + Duration::from_secs(4)).await;
        recent.keep(value.clone(), began, ());
        sleep_until(began + Duration::from_millis(9900)).await;
        assert_eq!(recent.get(), Some(Arc::new(1)));
        sleep_until(began + Duration::from_millis(10_100)).await;
        assert_eq!((recent.get(), Arc::strong_count(&value)), (None, 1));
    }
}
