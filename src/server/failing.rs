//! Tracks the namespaces whose bindings were recently denied. Their lookups get a smaller share of arnhook's AWS calls.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::lock;
use crate::verdict::Denial;

/// How long a namespace counts as failing after its last denial.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);

/// Records, for each namespace, when arnhook last denied a binding that needed an AWS lookup.
#[derive(Default)]
pub struct FailingNamespaces(Mutex<HashMap<String, Instant>>);

impl FailingNamespaces {
    pub fn contains(&self, namespace: &str) -> bool {
        lock(&self.0)
            .get(namespace)
            .is_some_and(|at| at.elapsed() < REMEMBERED_FOR)
    }

    /// Marks the namespace as failing after a denial. A denial caused by an AWS error is not the namespace's mistake,
    /// so it counts only if the namespace was already failing: its lookup may have timed out before finding the
    /// mistake.
    pub fn note(&self, namespace: &str, denial: &Denial, was_failing: bool) {
        if was_failing || !denial.is_about_aws() {
            let mut namespaces = lock(&self.0);
            namespaces.retain(|_, at| at.elapsed() < REMEMBERED_FOR);
            namespaces.insert(namespace.to_owned(), Instant::now());
        }
    }
}
