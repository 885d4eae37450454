//! What a plan does to the group that a binding uses today.

use super::Plan;
use super::group::PlannedGroup;
use super::resource::Action;
use crate::kinds::binding::{Binding, Eligibility, Selectors};
use crate::resources::Placeholders;
use crate::resources::target_group::{GroupName, Selector};
use crate::text::Quoted;

/// Whether the binding's selector finds a group once the plan is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    Found,
    NotFound,
    Unchecked,
}

impl Plan {
    /// A warning if the plan replaces or deletes the binding's group.
    pub fn impact(
        &self,
        binding: &Binding<'_>,
        afterwards: Afterwards,
        placeholders: Placeholders<'_>,
        rebinding: bool,
    ) -> Option<String> {
        let given = Selectors::parse(binding, true, placeholders).ok()?;
        let selector = given.primary();
        let deleted = match (&given.arn, &selector) {
            (Some(arn), _) => self.former_groups.get(arn)?,
            (None, selector) => {
                let selector = selector.as_ref()?;
                let is_used = |former: &&PlannedGroup| {
                    former.action.deletes() && former.matches(selector) == Some(true)
                };
                self.former_groups
                    .candidates(selector)
                    .into_iter()
                    .find(is_used)?
            }
        };
        if !deleted.action.deletes() {
            return None;
        }
        let is_replaced = matches!(deleted.action, Action::Replace { .. });
        // A binding with only an ARN follows the name inside it.
        let followed = selector.clone().or_else(|| {
            GroupName::parse(deleted.group.name())
                .ok()
                .map(Selector::Name)
        })?;
        let successor = self
            .groups
            .candidates(&followed)
            .into_iter()
            .find(|planned| planned.matches(&followed) == Some(true));
        let afterwards = match (selector, successor) {
            (None, Some(_)) => Afterwards::Found,
            (None, None) => Afterwards::NotFound,
            (Some(_), _) => afterwards,
        };
        let outcome = match (afterwards, Eligibility::of(binding).check(rebinding)) {
            (Afterwards::NotFound, _) => "will not follow, because no new group fits it".to_owned(),
            (_, Err(why)) => format!("will not follow, because {why}. It keeps the old ARN until it is deleted and applied again"),
            (Afterwards::Unchecked, Ok(())) if successor.is_none() => "has opted in to rebinding, but there is no telling yet whether a new group fits it".to_owned(),
            _ if successor.is_some_and(|planned| !planned.group.is_in_service() && planned.group.unknown_load_balancer.is_none()) => {
                "will follow if arnhook runs with --rebind, but no listener in the plan forwards to the new group".to_owned()
            }
            _ => "will follow if arnhook runs with --rebind".to_owned(),
        };
        let group = match deleted.known_name() {
            Some(name) => format!("{} ({})", Quoted(name), deleted.group.arn),
            None => deleted.group.arn.to_string(),
        };
        if given.arn.is_none() && deleted.action == Action::DeleteLeftover {
            return Some(format!(
                "the plan deletes target group {group}, which an earlier apply replaced. If this binding is still on it, it {outcome}"
            ));
        }
        let verb = if is_replaced { "replaces" } else { "deletes" };
        Some(format!(
            "the plan {verb} target group {group}. This binding {outcome}"
        ))
    }
}
