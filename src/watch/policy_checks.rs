//! What the policy lets the watcher do and say on a namespace's behalf.

use crate::kinds::binding::Stored;
use crate::policy::{Claimant, CurrentPolicy, Judgement, Mode, Policy};
use crate::resources::Role;
use crate::resources::target_group::Group;
use crate::sync::lock;
use crate::text::Quoted;

/// Why the role must not be assumed, if the policy says so.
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

/// The namespace reads its Events, so they keep to the policy as denials do.
pub fn may_name(policy: &CurrentPolicy, binding: &Stored, group: &Group) -> bool {
    let claimant = Claimant {
        namespace: &binding.namespace,
        role: binding.role().map(Role::arn),
    };
    // If it needs tags, they were not read, which means that the binding gave this very name.
    lock(policy).as_ref().is_none_or(|policy| {
        policy.mode == Mode::Warn
            || policy.judge(claimant, group.name(), group.tags.as_deref()) != Judgement::Refused
    })
}
