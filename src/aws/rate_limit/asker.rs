//! Who makes a lookup, and what that allows it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::Instant;

use super::budget::Priority;

/// Whose lookup it is, and how long they can wait.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub namespace: &'a str,
    pub deadline: Instant,
    /// `None` for the watcher and the commands.
    pub admission: Option<&'a Arc<Admission>>,
}

/// What the lookups of one admission share.
#[derive(Default)]
pub struct Admission {
    /// Whether reads that were made for other admissions may be reused. The ARN is confirmed afresh either way.
    pub may_reuse: bool,
    /// Set once a lookup has reused such a read. A denial must then be confirmed without reuse.
    pub has_reused: AtomicBool,
    /// Whether a lookup by name will also need the group's tags, as it does under a scope.
    pub needs_tags: bool,
    /// Whether a recent lookup from its namespace has ended in a denial.
    pub keeps_failing: bool,
}

impl Admission {
    pub(in crate::aws) fn note_reuse(&self) {
        self.has_reused.store(true, Ordering::Relaxed);
    }
}

impl<'a> Asker<'a> {
    /// Returns the admission if it may reuse reads.
    pub(in crate::aws) fn reusing(self) -> Option<&'a Arc<Admission>> {
        self.admission.filter(|admission| admission.may_reuse)
    }

    /// For what only a warning or a suggestion depends on.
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
