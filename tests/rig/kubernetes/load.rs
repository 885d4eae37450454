//! A steady stream of dry-run creates through the API server.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::cluster::Cluster;

const PERIOD_MS: u64 = 80;

/// Sets its flag when dropped, so that a thread that waits for it ends even if the test fails.
pub struct Stop<'a>(pub &'a AtomicBool);
impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs `action` under load, fails if any admission did, and returns how many there were.
pub fn without_losing_any(cluster: &Cluster, binding: &Value, action: impl FnOnce()) -> usize {
    let (count, failures) = under_load(cluster, binding, action);
    assert!(
        failures.is_empty(),
        "{} of {count} failed, first: {}",
        failures.len(),
        failures[0].1
    );
    count
}

/// How many admissions there were while `action` ran, and when and why each one failed that did.
pub fn under_load(
    cluster: &Cluster,
    binding: &Value,
    action: impl FnOnce(),
) -> (usize, Vec<(Instant, String)>) {
    let (stopped, give_up) = (
        AtomicBool::new(false),
        Instant::now() + Duration::from_secs(300),
    );
    let began = Instant::now();
    let stream = || {
        let going = || !stopped.load(Ordering::Relaxed) && Instant::now() < give_up;
        // Pausing leaves processor time for other tests. The streams pause until the same instant, so that all of the
        // API server's connections stay in use. An idle connection could be reused just as a stopping replica closes it.
        let pause = || {
            let elapsed = began.elapsed().as_millis() as u64;
            std::thread::sleep(Duration::from_millis(PERIOD_MS - elapsed % PERIOD_MS))
        };
        std::iter::from_fn(|| going().then(|| cluster.dry_run(binding)))
            .inspect(|_| pause())
            .map(|reply| (reply.code != 200).then(|| (Instant::now(), reply.message)))
            .collect::<Vec<_>>()
    };
    let replies: Vec<Option<(Instant, String)>> = std::thread::scope(|scope| {
        let stop = Stop(&stopped);
        let streams = [(); 4].map(|()| scope.spawn(stream));
        action();
        drop(stop);
        streams
            .into_iter()
            .flat_map(|stream| stream.join().unwrap())
            .collect()
    });
    (replies.len(), replies.into_iter().flatten().collect())
}
