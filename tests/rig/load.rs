//! A steady stream of dry-run creates through the API server.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::cluster::Cluster;

/// Sets its flag when dropped, so that a thread that waits for it ends even if the test fails.
pub struct Stop<'a>(pub &'a AtomicBool);
impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs `action` under load, fails if any admission did, and returns how many there were.
pub fn without_losing_any(cluster: &Cluster, binding: &Value, action: impl FnOnce()) -> usize {
    let (stopped, give_up) = (
        AtomicBool::new(false),
        Instant::now() + Duration::from_secs(300),
    );
    let stream = || {
        let going = || !stopped.load(Ordering::Relaxed) && Instant::now() < give_up;
        std::iter::from_fn(|| going().then(|| cluster.dry_run(binding)))
            .map(|reply| (reply.code, reply.message))
            .collect::<Vec<_>>()
    };
    let replies: Vec<(u16, String)> = std::thread::scope(|scope| {
        let stop = Stop(&stopped);
        let streams = [(); 4].map(|()| scope.spawn(stream));
        action();
        drop(stop);
        streams
            .into_iter()
            .flat_map(|stream| stream.join().unwrap())
            .collect()
    });
    let failures: Vec<_> = replies.iter().filter(|(code, _)| *code != 200).collect();
    assert!(
        failures.is_empty(),
        "{} of {} failed, first: {:?}",
        failures.len(),
        replies.len(),
        failures[0]
    );
    replies.len()
}
