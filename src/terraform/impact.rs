//! What a plan does to the group that a binding uses today.

use super::Plan;
use super::group::PlannedGroup;
use crate::kinds::binding::{Binding, Eligibility, Selectors};
use crate::resources::target_group::{GroupName, Selector};
use crate::text::Quoted;

/// What a create of the binding would get once the plan is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    Admitted,
    Denied,
    Unchecked,
}

impl Plan {
    /// A warning if the plan replaces or deletes the binding's group.
    pub fn impact(&self, binding: &Binding<'_>, afterwards: Afterwards) -> Option<String> {
        let given = Selectors::parse(binding, true).ok()?;
        let selector = given.primary();
        let is_used = |deleted: &&PlannedGroup| match (&given.arn, &selector) {
            (Some(arn), _) => deleted.group.arn == *arn,
            (None, Some(selector)) => deleted.matches(selector) == Some(true),
            (None, None) => false,
        };
        let deleted = self.deleted_groups.iter().find(is_used)?;
        let is_replaced = self
            .groups
            .iter()
            .any(|planned| planned.address == deleted.address);
        // A binding with only an ARN follows the name inside it.
        let followed = selector.clone().or_else(|| {
            GroupName::parse(deleted.group.name())
                .ok()
                .map(Selector::Name)
        })?;
        let successor = self
            .groups
            .iter()
            .find(|planned| planned.matches(&followed) == Some(true));
        let afterwards = match (selector, successor) {
            (None, Some(_)) => Afterwards::Admitted,
            (None, None) => Afterwards::Denied,
            (Some(_), _) => afterwards,
        };
        let outcome = match (afterwards, Eligibility::of(binding).check(true)) {
            (Afterwards::Denied, _) => "will not follow, because no new group fits it".to_owned(),
            (_, Err(why)) => format!("will not follow, because {why}. It keeps the old ARN until it is deleted and applied again"),
            (Afterwards::Unchecked, Ok(())) if successor.is_none() => "has opted in to rebinding, but there is no telling yet whether a new group fits it".to_owned(),
            _ if successor.is_some_and(|planned| !planned.group.is_in_service()) => {
                "will follow if arnhook runs with --rebind, but no listener in the plan forwards to the new group".to_owned()
            }
            _ => "will follow if arnhook runs with --rebind".to_owned(),
        };
        let verb = if is_replaced { "replaces" } else { "deletes" };
        Some(format!(
            "the plan {verb} target group {} ({}). This binding {outcome}",
            Quoted(deleted.group.name()),
            deleted.address
        ))
    }
}
