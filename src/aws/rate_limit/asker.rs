//! Describes who requests an AWS lookup, which decides its deadline, its priority and whether it may use cached data.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::Instant;

use super::budget::Priority;

/// The requester of an AWS lookup, and the deadline for the answer.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub namespace: &'a str,
    pub deadline: Instant,
    /// The admission request that needs the lookup, or `None` if the watcher or a CLI command needs it.
    pub admission: Option<&'a Arc<Admission>>,
}

/// The state that all AWS lookups for one admission request share.
#[derive(Default)]
pub struct Admission {
    /// Whether a lookup may use AWS data cached by other admission requests. Even if it does, a new AWS call confirms
    /// the ARN that it returns.
    pub may_reuse: bool,
    /// Whether a lookup has used cached AWS data. A denial must then be confirmed without the cache.
    pub has_reused: AtomicBool,
    /// Whether a lookup by name also needs the target group's tags, for example to check the cluster's scope tags.
    pub needs_tags: bool,
    /// Whether a recent lookup from the request's namespace ended in a denial, which lowers this request's priority.
    pub keeps_failing: bool,
}

impl Admission {
    pub(in crate::aws) fn note_reuse(&self) {
        self.has_reused.store(true, Ordering::Relaxed);
    }
}

impl<'a> Asker<'a> {
    /// Returns the admission request's state, if that request may use cached AWS data.
    pub(in crate::aws) fn reusing(self) -> Option<&'a Arc<Admission>> {
        self.admission.filter(|admission| admission.may_reuse)
    }

    /// Returns a copy with a shorter deadline, for lookups that only a warning or a suggestion needs.
    pub(in crate::aws) fn for_extras(self) -> Self {
        const WAIT: Duration = Duration::from_secs(3);
        Self {
            deadline: self.deadline.min(Instant::now() + WAIT),
            ..self
        }
    }

    pub(in crate::aws) fn priority(self) -> Priority {
        match self.admission {
            Some(admission) if admission.keeps_failing => Priority::Failing,
            _ => Priority::Admission,
        }
    }
}
