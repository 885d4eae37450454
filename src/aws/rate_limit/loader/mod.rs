//! Queues concurrent lookups and answers them in batches, so that they share AWS calls.
//!
//! A worker takes requests from the queue before it calls AWS, so a call never starts before a request that it answers.
//! The worker is a separate task, so a caller that times out does not cancel a call that others need.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::budget::{Budget, Priority, QueueEntry};
use crate::aws::{Admission, Asker};
use crate::resources::AwsError;
use crate::sync::lock;

const MAX_WAITING: usize = 8192;
/// The longest that a batch waits until the rate limiter has tokens for all its calls.
/// Other work spends the same tokens, so the wait could otherwise be endless.
const LONGEST_SAVING: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(50);
/// This many concurrent lookups suggest a large rollout. arnhook then spaces out its batches, because the controller
/// needs the same AWS rate limit to register the new targets.
const BUSY_LOOKUPS: usize = 4;
/// When many lookups arrive at once, batches are spaced this many times further apart than the rate limit requires.
const BUSY_SPACING: u32 = 5;
const LONGEST_SPACING: Duration = Duration::from_millis(1500);
/// How long a batch waits for more requests to join it, for each AWS call that it needs beyond the first.
const LINGER_PER_CALL: Duration = Duration::from_millis(10);

/// A kind of lookup that answers a batch of keys of type `K` by calling AWS.
pub trait Load<K>: Send + Sync + 'static {
    type Value: Send + 'static;
    /// The number of waiting requests at which a batch is full, and is no longer delayed so that more can join.
    const FULL: usize;

    /// Returns how many AWS calls the next batch is expected to need, so that it can wait for that many tokens.
    fn calls(&self) -> u32 {
        1
    }

    /// Calls AWS and answers as many of the batch's requests as possible. Unanswered requests move to the next batch,
    /// also when AWS throttles. Any other error is sent to every request that is still open in the batch.
    fn load(
        self: Arc<Self>,
        batch: &Batch<K, Self::Value>,
    ) -> impl Future<Output = Result<(), AwsError>> + Send;
}

pub enum Answer<V> {
    Sure(V),
    /// An answer that a second batch must confirm, because a deletion between two pages of a listing can hide a
    /// resource that exists.
    Tentative(V),
}

impl<V> Answer<V> {
    pub fn new(value: V, is_tentative: bool) -> Self {
        if is_tentative {
            Self::Tentative(value)
        } else {
            Self::Sure(value)
        }
    }
}

pub struct BatchLoader<K, V> {
    budget: Arc<Budget>,
    priority: Priority,
    queue: Mutex<Queue<K, V>>,
    /// A separate loader for namespaces whose lookups keep failing, so that other requests do not wait behind them.
    for_failing: Option<Arc<Self>>,
}

struct Queue<K, V> {
    waiting: Vec<Waiter<K, V>>,
    has_worker: bool,
    /// When the last batch of requests was taken from the queue, and how many requests it had.
    last_batch: Option<(Instant, usize)>,
}

struct Waiter<K, V> {
    key: K,
    namespace: Arc<str>,
    admission: Option<Arc<Admission>>,
    is_second_try: bool,
    reply: oneshot::Sender<Result<V, AwsError>>,
}

impl<K, V> Waiter<K, V> {
    fn is_waiting(&self) -> bool {
        !self.reply.is_closed()
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Send + 'static> BatchLoader<K, V> {
    pub fn new(budget: &Arc<Budget>) -> Arc<Self> {
        let for_failing = Self::with_priority(budget, Priority::Failing, None);
        Self::with_priority(budget, Priority::Admission, Some(for_failing))
    }

    fn with_priority(
        budget: &Arc<Budget>,
        priority: Priority,
        for_failing: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let queue = Queue {
            waiting: Vec::new(),
            has_worker: false,
            last_batch: None,
        };
        Arc::new(Self {
            budget: budget.clone(),
            priority,
            queue: Mutex::new(queue),
            for_failing,
        })
    }

    /// Queues a lookup of `key` and waits for the answer.
    /// Fails at once if the rate limit allows no call before the deadline. The caller must apply its own timeout.
    pub async fn load<S: Load<K, Value = V>>(
        self: &Arc<Self>,
        source: &Arc<S>,
        key: K,
        asker: Asker<'_>,
    ) -> Result<V, AwsError> {
        let (reply, answer) = oneshot::channel();
        let namespace: Arc<str> = asker.namespace.into();
        let is_failing = asker.priority() == Priority::Failing;
        let loader = self
            .for_failing
            .as_ref()
            .filter(|_| is_failing)
            .unwrap_or(self);
        {
            let mut queue = lock(&loader.queue);
            if queue.waiting.len() >= MAX_WAITING {
                queue.waiting.retain(Waiter::is_waiting);
            }
            if queue.waiting.len() >= MAX_WAITING {
                return Err(AwsError::Overloaded);
            }
            if !queue.has_worker {
                let queue_entry = self
                    .budget
                    .enqueue(std::iter::once(&namespace), loader.priority);
                if !queue_entry.gets_a_call_by(asker.deadline) {
                    return Err(AwsError::Overloaded);
                }
                tokio::spawn(loader.clone().work(source.clone(), queue_entry));
                queue.has_worker = true;
            }
            queue.waiting.push(Waiter {
                key,
                namespace,
                admission: asker.admission.cloned(),
                is_second_try: false,
                reply,
            });
        }
        answer.await.unwrap_or(Err(AwsError::TooSlow))
    }

    async fn work<S: Load<K, Value = V>>(self: Arc<Self>, source: Arc<S>, queue_entry: QueueEntry) {
        let mut queue_entry = Some(queue_entry);
        while let Some(batch) = self
            .next_batch(source.calls(), S::FULL, &mut queue_entry)
            .await
        {
            let loaded = tokio::select! {
                loaded = source.clone().load(&batch) => loaded,
                () = batch.abandoned() => Ok(()),
            };
            if let Err(failure) = loaded
                && !matches!(failure, AwsError::Throttled { .. })
            {
                for waiter in lock(&batch.open).drain(..) {
                    drop(waiter.reply.send(Err(failure.clone())));
                }
            }
            let mut unanswered = std::mem::take(&mut *lock(&batch.open));
            unanswered.append(&mut lock(&batch.put_off));
            lock(&self.queue).waiting.splice(0..0, unanswered);
        }
    }

    /// Waits until the next AWS calls may start, and returns all queued requests as a batch.
    /// Returns `None` if the queue is empty, which ends the worker.
    async fn next_batch(
        &self,
        calls: u32,
        full: usize,
        queue_entry: &mut Option<QueueEntry>,
    ) -> Option<Batch<K, V>> {
        let began = Instant::now();
        loop {
            let wait = {
                let mut queue = lock(&self.queue);
                queue.waiting.retain(Waiter::is_waiting);
                if queue.waiting.is_empty() {
                    queue.waiting.shrink_to_fit();
                    queue.has_worker = false;
                    return None;
                }
                // Queue the batch in the rate limiter again, because a request from another namespace may have joined
                // it and changed its priority.
                *queue_entry = None;
                let namespaces = queue.waiting.iter().map(|waiter| &waiter.namespace);
                let priority = queue_entry
                    .insert(self.budget.enqueue(namespaces, self.priority))
                    .priority;
                // Wait until the rate limiter has tokens for all of the batch's calls. The batch finishes no later than
                // if it waited before each call, and requests that arrive meanwhile can join it.
                let saving_up = if began.elapsed() < LONGEST_SAVING {
                    calls.saturating_sub(1)
                } else {
                    0
                };
                let gathering = queue.gathering(&self.budget, calls, full, began);
                let wait = self
                    .budget
                    .reserve(saving_up.max(1), priority)
                    .max(gathering);
                if wait.is_zero() {
                    queue.last_batch = Some((Instant::now(), queue.waiting.len()));
                    let open = Mutex::new(in_turns(std::mem::take(&mut queue.waiting)));
                    return Some(Batch {
                        priority,
                        open,
                        put_off: Mutex::default(),
                    });
                }
                wait
            };
            sleep(wait.min(POLL)).await;
        }
    }
}

/// Orders requests round-robin by namespace: each namespace's oldest request, then each one's second oldest, and so on.
fn in_turns<K, V>(mut waiters: Vec<Waiter<K, V>>) -> Vec<Waiter<K, V>> {
    let mut turns: HashMap<Arc<str>, usize> = HashMap::new();
    waiters.sort_by_cached_key(|waiter| {
        *turns
            .entry(waiter.namespace.clone())
            .and_modify(|turn| *turn += 1)
            .or_default()
    });
    waiters
}

impl<K, V> Queue<K, V> {
    /// Returns how much longer to delay a batch so that more requests can join.
    /// A single request that needs one AWS call is not delayed, unless the rate limit is tight.
    fn gathering(&self, budget: &Budget, calls: u32, full: usize, began: Instant) -> Duration {
        let mut until = began + LINGER_PER_CALL * calls.saturating_sub(1);
        // When many bindings are rebound, their admission requests arrive in bursts.
        // Wait briefly, or the first request of each burst would use a whole AWS call by itself.
        if self.waiting.len() < full && budget.has_backlog() {
            until = until.max(began + (budget.time_to_earn(1) / 2).min(LONGEST_SPACING));
        }
        if let Some((at, size)) = self.last_batch
            && self.waiting.len() < full
            && (size.max(self.waiting.len()) >= BUSY_LOOKUPS || (size > 1 && budget.is_throttled()))
        {
            until = until.max(
                at + budget
                    .time_to_earn(calls * BUSY_SPACING)
                    .min(LONGEST_SPACING),
            );
        }
        until.saturating_duration_since(Instant::now())
    }
}

/// A set of requests that share AWS calls. Every request arrived before the first of those calls started.
pub struct Batch<K, V> {
    pub priority: Priority,
    open: Mutex<Vec<Waiter<K, V>>>,
    put_off: Mutex<Vec<Waiter<K, V>>>,
}

impl<K: Clone + Eq + Hash, V> Batch<K, V> {
    /// Returns the distinct keys of the unanswered requests, in the order in which to serve them.
    pub fn keys(&self) -> Vec<K> {
        let open = lock(&self.open);
        let mut seen = HashSet::new();
        let keys = open
            .iter()
            .filter(|waiter| waiter.is_waiting())
            .map(|waiter| &waiter.key);
        keys.filter(|key| seen.insert(*key)).cloned().collect()
    }

    /// Keeps the first `count` keys that `fits` accepts in this batch, and defers the other keys to a later batch.
    pub fn narrow(&self, count: usize, fits: impl Fn(&K) -> bool) -> Vec<K> {
        let kept: Vec<K> = self.keys().into_iter().filter(fits).take(count).collect();
        let mut open = lock(&self.open);
        lock(&self.put_off).extend(open.extract_if(.., |waiter| !kept.contains(&waiter.key)));
        kept
    }

    pub fn answer(&self, mut answer: impl FnMut(&K) -> Option<Answer<V>>) {
        self.answer_each(|waiter| answer(&waiter.key));
    }

    fn answer_each(&self, mut answer: impl FnMut(&Waiter<K, V>) -> Option<Answer<V>>) {
        let mut open = lock(&self.open);
        for mut waiter in std::mem::take(&mut *open)
            .into_iter()
            .filter(Waiter::is_waiting)
        {
            match answer(&waiter) {
                None => open.push(waiter),
                Some(Answer::Tentative(_)) if !waiter.is_second_try => {
                    waiter.is_second_try = true;
                    lock(&self.put_off).push(waiter);
                }
                // Ignore a failure to send the answer: the caller may have just timed out.
                Some(Answer::Sure(value) | Answer::Tentative(value)) => {
                    drop(waiter.reply.send(Ok(value)))
                }
            }
        }
    }

    /// Whether the batch includes an admission request. Only then may later admission requests reuse what it reads.
    pub fn serves_an_admission(&self) -> bool {
        lock(&self.open)
            .iter()
            .any(|waiter| waiter.admission.is_some())
    }

    pub fn may_reuse(&self) -> bool {
        let may_reuse = |waiter: &Waiter<K, V>| {
            waiter
                .admission
                .as_ref()
                .is_some_and(|admission| admission.may_reuse)
        };
        lock(&self.open).iter().all(may_reuse)
    }

    /// Answers each request for which `answer` returns a value, and records that the answer used cached AWS data.
    pub fn answer_by_reuse(&self, mut answer: impl FnMut(&K) -> Option<V>) {
        self.answer_each(|waiter| {
            let value = answer(&waiter.key)?;
            waiter.admission.as_ref()?.note_reuse();
            Some(Answer::Sure(value))
        });
    }

    pub fn is_wanted(&self) -> bool {
        lock(&self.open).iter().any(Waiter::is_waiting)
    }

    async fn abandoned(&self) {
        while self.is_wanted() {
            sleep(POLL).await;
        }
    }
}

#[cfg(test)]
mod tests;
