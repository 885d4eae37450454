//! Where requests wait to share a call.
//!
//! A worker takes waiters out of the line and only then calls AWS, so no answer is older than its
//! request. The worker is a task of its own, so a caller that gives up takes no call away with it.

use std::sync::Mutex;

use tokio::sync::oneshot;

use super::budget::Budget;
use crate::sync::lock;
use crate::target_group::Failure;

const MAX_WAITING: usize = 8192;

pub struct Line<Q, A>(Mutex<State<Q, A>>);

struct State<Q, A> {
    waiting: Vec<Waiter<Q, A>>,
    has_worker: bool,
}

pub struct Waiter<Q, A> {
    pub question: Q,
    reply: oneshot::Sender<Result<A, Failure>>,
}

impl<Q, A> Default for Line<Q, A> {
    fn default() -> Self {
        Self(Mutex::new(State { waiting: Vec::new(), has_worker: false }))
    }
}

impl<Q, A> Line<Q, A> {
    /// Joins the line. `worker` is started unless one is at work; it must run until [`Self::next`] ends it.
    pub async fn ask<W>(&self, question: Q, worker: impl FnOnce() -> W) -> Result<A, Failure>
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
                return Err(Failure::Overloaded);
            }
            state.waiting.push(Waiter { question, reply });
            if !std::mem::replace(&mut state.has_worker, true) {
                tokio::spawn(worker());
            }
        }
        answer.await.unwrap_or(Err(Failure::TooSlow))
    }

    /// Everyone waiting, oldest first, once the budget has a call for them. `None` ends the worker.
    pub async fn next(&self, budget: &Budget) -> Option<Vec<Waiter<Q, A>>> {
        loop {
            let wait = budget.wait_for(1);
            {
                let mut state = lock(&self.0);
                state.waiting.retain(Waiter::is_waiting);
                if state.waiting.is_empty() {
                    state.has_worker = false;
                    return None;
                }
                if wait.is_zero() {
                    return Some(std::mem::take(&mut state.waiting));
                }
            }
            tokio::time::sleep(wait).await;
        }
    }

    /// Returns waiters to the head of the line.
    pub fn put_back(&self, waiters: Vec<Waiter<Q, A>>) {
        lock(&self.0).waiting.splice(0..0, waiters);
    }
}

impl<Q, A> Waiter<Q, A> {
    fn is_waiting(&self) -> bool {
        !self.reply.is_closed()
    }

    pub fn answer(self, answer: Result<A, Failure>) {
        // The caller may have given up.
        drop(self.reply.send(answer));
    }
}

/// Runs `work` for as long as any of `waiters` still wants it.
pub async fn while_wanted<Q, A, T>(
    waiters: &mut [Waiter<Q, A>],
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let all_gone = async {
        for waiter in waiters {
            waiter.reply.closed().await;
        }
    };
    tokio::select! {
        answer = work => answer,
        () = all_gone => Err(Failure::TooSlow),
    }
}

pub fn fail_all<Q, A>(waiters: Vec<Waiter<Q, A>>, failure: &Failure) {
    for waiter in waiters {
        waiter.answer(Err(failure.clone()));
    }
}
