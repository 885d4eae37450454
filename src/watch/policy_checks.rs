//! Applies arnhook's policy to the watcher: which IAM roles it may assume for a namespace, and what Events may reveal.

use crate::kinds::binding::Stored;
use crate::policy::{Claimant, CurrentPolicy, Judgement, Mode, Policy};
use crate::resources::Role;
use crate::resources::target_group::Group;
use crate::sync::lock;
use crate::text::Quoted;

/// Returns why the policy forbids assuming the IAM role for this namespace, or `None` if the role is allowed.
pub fn role_refusal(
    namespace: &str,
    role: Option<&Role>,
    policy: Option<&Policy>,
) -> Option<String> {
    let role = role?.arn();
    policy?
        .refuses_role(Claimant {
            namespace,
            role: Some(role),
        })
        .then(|| {
            format!(
                "policy does not let namespace {} use role {}, so arnhook does not assume it",
                Quoted(namespace),
                Quoted(role)
            )
        })
}

/// Returns whether the policy lets an Event on the binding name this target group. The namespace's users can read
/// Events, so Events must hide the same target groups that denials hide.
pub fn may_name(policy: &CurrentPolicy, binding: &Stored, group: &Group) -> bool {
    let claimant = Claimant {
        namespace: &binding.namespace,
        role: binding.role().map(Role::arn),
    };
    // Allow the name if the policy could decide only with tags that were not read. Tags are unread only if the binding
    // selects by name, so the Event reveals nothing new.
    lock(policy).as_ref().is_none_or(|policy| {
        policy.mode == Mode::Warn
            || policy.judge(claimant, group.name(), group.tags.as_deref()) != Judgement::Refused
    })
}
