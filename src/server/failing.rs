//! Which namespaces keep having bindings denied. Their lookups get a smaller share of the AWS budget.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::lock;
use crate::verdict::Denial;

/// How long a namespace counts as failing after its last denial.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);

/// By namespace, when a binding that took a lookup was last denied.
#[derive(Default)]
pub struct FailingNamespaces(Mutex<HashMap<String, Instant>>);

impl FailingNamespaces {
    pub fn contains(&self, namespace: &str) -> bool {
        lock(&self.0)
            .get(namespace)
            .is_some_and(|at| at.elapsed() < REMEMBERED_FOR)
    }

    /// Trouble at AWS is not the namespace's mistake. But if it `was_failing`, a timeout may hide its next mistake.
    pub fn note(&self, namespace: &str, denial: &Denial, was_failing: bool) {
        if was_failing || !denial.is_about_aws() {
            let mut namespaces = lock(&self.0);
            namespaces.retain(|_, at| at.elapsed() < REMEMBERED_FOR);
            namespaces.insert(namespace.to_owned(), Instant::now());
        }
    }
}
