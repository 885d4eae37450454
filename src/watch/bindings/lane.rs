//! The state of the task that watches one lane: all bindings that are looked up through the same IAM role.

use std::sync::Arc;

use tokio::time::Instant;

use super::memory::Memory;
use crate::aws::Account;
use crate::kinds::binding::Stored;
use crate::resources::Role;
use crate::sync::lock;
use crate::watch::context::Context;

pub struct BindingSweeper {
    pub(super) context: Arc<Context>,
    pub(super) role: Option<Role>,
    /// The IAM role's AWS account. It is held here so that its session and cached tags are not evicted when many roles
    /// are in use.
    pub(super) account: Arc<Account>,
    pub(super) memory: Memory,
    pub(super) swept_at: Option<Instant>,
    pub(super) refresh_calls_per_second: f64,
}

impl BindingSweeper {
    pub(super) fn rebinds(&self, binding: &Stored) -> bool {
        binding
            .eligibility
            .check(self.context.rebinder().is_some())
            .is_ok()
    }
}

impl Drop for BindingSweeper {
    fn drop(&mut self) {
        lock(&self.context.polling_roles).remove(&self.role);
    }
}
