//! Who makes a lookup, and what that allows it.

use std::sync::Arc;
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
    /// Whether a recent lookup from its namespace has ended in a denial.
    pub keeps_failing: bool,
}

impl Asker<'_> {
    /// For what only a warning or a suggestion depends on.
    pub(super) fn for_extras(self) -> Self {
        const WAIT: Duration = Duration::from_secs(3);
        Self {
            deadline: self.deadline.min(Instant::now() + WAIT),
            ..self
        }
    }

    pub(super) fn priority(self) -> Priority {
        match self.admission {
            Some(admission) if admission.keeps_failing => Priority::Failing,
            _ => Priority::Admission,
        }
    }
}
