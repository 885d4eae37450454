//! Where requests wait to share a call.
//!
//! A worker takes waiters out of the queue and only then calls AWS, so no answer is older than its
//! request. The worker is a task of its own, so a caller that gives up takes no call away with it.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::budget::Budget;
use crate::resources::AwsError;
use crate::sync::lock;

const MAX_WAITING: usize = 8192;
/// Others spend from the same budget, so saving up may never end.
const LONGEST_SAVING: Duration = Duration::from_secs(3);
const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// This many at once mean a fleet-wide deploy, in which every call of ours is one that upstream cannot make.
const CROWD: usize = 4;
/// In a crowd, batches are this many times further apart than the rate alone would have them.
const CROWD_SPACING: u32 = 3;
const LONGEST_SPACING: Duration = Duration::from_millis(1500);
/// For each call after the first, how long a batch waits for requests that were sent along with its first.
const LINGER_PER_CALL: Duration = Duration::from_millis(10);

pub struct BatchQueue<Q, A>(Mutex<State<Q, A>>);

struct State<Q, A> {
    waiting: Vec<Waiter<Q, A>>,
    has_worker: bool,
    /// When the last batch was taken, and its size.
    taken_at: Option<Instant>,
    taken: usize,
}

impl<Q, A> State<Q, A> {
    /// How much longer to let requests gather. A lone request for one call waits for nothing.
    fn gathering(
        &self,
        budget: &Budget,
        calls: u32,
        full_batch: usize,
        began: Instant,
    ) -> Duration {
        let mut until = began + LINGER_PER_CALL * calls.saturating_sub(1);
        let is_crowded = self.taken.max(self.waiting.len()) >= CROWD
            || (self.taken > 1 && budget.is_throttled());
        if let Some(at) = self
            .taken_at
            .filter(|_| is_crowded && self.waiting.len() < full_batch)
        {
            until = until.max(
                at + budget
                    .time_to_earn(calls * CROWD_SPACING)
                    .min(LONGEST_SPACING),
            );
        }
        until.saturating_duration_since(Instant::now())
    }
}

pub struct Waiter<Q, A> {
    pub query: Q,
    reply: oneshot::Sender<Result<A, AwsError>>,
}

impl<Q, A> Default for BatchQueue<Q, A> {
    fn default() -> Self {
        Self(Mutex::new(State {
            waiting: Vec::new(),
            has_worker: false,
            taken_at: None,
            taken: 0,
        }))
    }
}

impl<Q, A> BatchQueue<Q, A> {
    /// Joins the queue. `worker` is started unless one is at work; it must run until [`Self::next`] ends it.
    pub async fn ask<W>(&self, query: Q, worker: impl FnOnce() -> W) -> Result<A, AwsError>
    where
        W: Future<Output = ()> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        {
            let mut state = lock(&self.0);
            if state.waiting.len() >= MAX_WAITING {
                state.waiting.retain(Waiter::is_waiting);
            }
            if state.waiting.len() >= MAX_WAITING {
                return Err(AwsError::Overloaded);
            }
            state.waiting.push(Waiter { query, reply });
            if !std::mem::replace(&mut state.has_worker, true) {
                tokio::spawn(worker());
            }
        }
        answer.await.unwrap_or(Err(AwsError::TooSlow))
    }

    /// Everyone waiting, oldest first, once it is time for the next `calls`. `None` ends the worker.
    pub async fn next(
        &self,
        budget: &Budget,
        calls: u32,
        full_batch: usize,
    ) -> Option<Vec<Waiter<Q, A>>> {
        let began = Instant::now();
        loop {
            let wait = {
                let mut state = lock(&self.0);
                state.waiting.retain(Waiter::is_waiting);
                if state.waiting.is_empty() {
                    state.has_worker = false;
                    return None;
                }
                // Paying as it goes would end no sooner, and whoever came meanwhile would need calls of their own.
                let saving_up = if began.elapsed() < LONGEST_SAVING {
                    calls.saturating_sub(1)
                } else {
                    0
                };
                let gathering = state.gathering(budget, calls, full_batch, began);
                let wait = budget.reserve(saving_up.max(1)).max(gathering);
                if wait.is_zero() {
                    (state.taken_at, state.taken) = (Some(Instant::now()), state.waiting.len());
                    return Some(std::mem::take(&mut state.waiting));
                }
                wait
            };
            tokio::time::sleep(wait.min(LONGEST_SLEEP)).await;
        }
    }

    /// Returns waiters to the head of the queue.
    pub fn put_back(&self, waiters: Vec<Waiter<Q, A>>) {
        lock(&self.0).waiting.splice(0..0, waiters);
    }
}

impl<Q, A> Waiter<Q, A> {
    pub fn is_waiting(&self) -> bool {
        !self.reply.is_closed()
    }

    pub fn answer(self, answer: Result<A, AwsError>) {
        // The caller may have given up.
        drop(self.reply.send(answer));
    }
}

/// Runs `work` for as long as any of `waiters` still wants it.
pub async fn while_wanted<Q, A, T>(
    waiters: &mut [Waiter<Q, A>],
    work: impl Future<Output = Result<T, AwsError>>,
) -> Result<T, AwsError> {
    let all_gone = async {
        for waiter in waiters {
            waiter.reply.closed().await;
        }
    };
    tokio::select! {
        answer = work => answer,
        () = all_gone => Err(AwsError::TooSlow),
    }
}

pub fn fail_all<Q, A>(waiters: Vec<Waiter<Q, A>>, failure: &AwsError) {
    for waiter in waiters {
        waiter.answer(Err(failure.clone()));
    }
}
