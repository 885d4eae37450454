//! What to answer. Pure: a request goes to [`plan`], which may ask for a lookup, whose answer goes to
//! [`conclude`]. `serve`, `check` and the watcher all decide here.

mod conclude;
mod denial;
mod plan;
pub mod prefill;
pub mod rebind;
pub mod service;
pub mod state;
pub mod validate;
mod verdict;
mod warnings;

#[cfg(test)]
mod tests;

pub use conclude::{TagsNeeded, conclude, existence_needed, explain_absence, tags_needed};
pub use denial::Denial;
pub use plan::{Lookup, Plan, plan};
pub use verdict::{Outcome, PolicyVerdict, Verdict};

use crate::binding::Binding;
use crate::policy::{Claimant, Judgement, Mode, Policy};
use crate::target_group::{GroupArn, Tags};

/// A create, or an update if there is a `stored` binding.
pub struct Request<'a> {
    pub binding: Binding<'a>,
    pub stored: Option<Binding<'a>>,
    pub namespace: &'a str,
    pub user: &'a str,
    pub policy: Option<&'a Policy>,
    /// Whether `--rebind` is on.
    pub rebinding: bool,
}

impl<'a> Request<'a> {
    fn stored_with_arn(&self) -> Option<(&Binding<'a>, &GroupArn)> {
        self.stored.as_ref().and_then(|stored| Some((stored, stored.arn.as_ref()?)))
    }

    fn claimant(&self) -> Claimant<'_> {
        Claimant { namespace: self.namespace, role: self.binding.role_arn }
    }

    /// The policy, if it can deny this request.
    fn enforced_policy(&self) -> Option<&Policy> {
        self.policy.filter(|policy| policy.mode == Mode::Enforce && !policy.exempts(self.user))
    }

    fn judge(&self, group_name: &str, tags: Option<&Tags>) -> Judgement {
        self.enforced_policy().map_or(Judgement::Allowed, |policy| policy.judge(self.claimant(), group_name, tags))
    }

    /// Whether the stored binding already holds `arn` through the same role. Policy leaves that alone.
    fn already_holds(&self, arn: &GroupArn) -> bool {
        let holds = |stored: &Binding<'_>| stored.arn.as_ref() == Some(arn) && stored.role_arn == self.binding.role_arn;
        self.stored.as_ref().is_some_and(holds)
    }

    /// Whether it could come from a backup, which holds a selector and the ARN that we once filled in for it.
    fn may_be_restore(&self) -> bool {
        self.stored.is_none() && self.binding.has_selector_annotation() && !self.binding.is_made_by_rebind()
    }

    /// Whether a field's value is only there because the update was merged into the stored object.
    fn is_carried_over(&self, field: &str, same_as_stored: impl Fn(&Binding<'_>) -> bool) -> bool {
        self.stored.as_ref().is_some_and(same_as_stored) && !self.binding.user_sets(field)
    }

    fn policy_denial(&self, group: String) -> Denial {
        Denial::Policy {
            namespace: self.namespace.to_owned(),
            group,
            role: self.binding.role_arn.map(str::to_owned),
            allowances: self.policy.map(|policy| policy.allowances(self.claimant())).unwrap_or_default(),
        }
    }
}
