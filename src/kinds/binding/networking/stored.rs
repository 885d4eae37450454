//! Reads a stored binding's security group rule for the watcher and `status`.

use super::ports::{self};
use super::rule::Rule;
use super::{manifest_sets, side};
use crate::kinds::Kind;
use crate::kinds::binding::Binding;
use crate::kinds::binding::annotations::ALLOW_FROM;
use crate::kinds::reference::{Reference, Side, Wanted};
use crate::text::Quoted;

/// Returns what the watcher and `status` need to check a binding's security group rule, if it asks arnhook for a rule.
pub fn stored_reference(binding: &Binding<'_>) -> Option<Reference> {
    let Side { query, value, .. } = side(binding);
    let ports = query?;
    let group = binding.arn.clone()?;
    let role = binding.role().map_err(|error| error.to_string());
    let rule = value.and_then(Rule::read);
    let wanted = ports.and_then(|ports| {
        let stale = rule.as_ref().filter(|rule| !rule.opens(&ports));
        let other_ports = stale.map(|rule| {
            format!(
                "The rule opens {}, but {ALLOW_FROM} gives {}.",
                Quoted(&ports::in_words(&rule.ports)),
                Quoted(&ports::in_words(&ports))
            )
        });
        Ok(Wanted::SecurityGroups {
            group,
            role: role?,
            other_ports,
        })
    });
    let held = rule.map(|rule| rule.security_groups);
    Reference::new(
        Kind::Binding(binding.binding_api),
        binding.metadata,
        wanted,
        held.unwrap_or_default(),
        manifest_sets(binding),
    )
}
