//! Finds bindings in the input of `arnhook check` that refer to the same target group.

use std::collections::{BTreeMap, HashSet};

use super::entry::{Entry, Grade};
use crate::kinds::binding::BindingApi;
use crate::text::Quoted;
use crate::verdict::Concern;

/// Denies bindings that use the same target group, as the controller does, unless all set `multiClusterTargetGroup`.
pub fn refuse_double_claims(entries: &mut [Entry]) {
    let mut claims: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (index, entry) in entries.iter().enumerate() {
        if let Some(claim) = entry
            .claim
            .clone()
            .filter(|_| matches!(entry.result, Grade::Pass | Grade::Unchecked))
        {
            claims.entry(claim).or_default().push(index);
        }
    }
    for (claim, claimants) in claims {
        // Identify a binding by its name and API group, so that a manifest given twice does not conflict with itself.
        let names: Vec<(String, Option<BindingApi>)> = claimants
            .iter()
            .map(|&index| {
                (
                    entries[index].location.qualified_name(),
                    entries[index].binding_api,
                )
            })
            .collect();
        if names.iter().collect::<HashSet<_>>().len() < 2
            || claimants.iter().all(|&index| entries[index].is_shareable)
        {
            continue;
        }
        for (&index, own) in claimants.iter().zip(&names) {
            let (other, api) = names.iter().find(|name| *name != own).unwrap_or(own);
            let of_api = api
                .filter(|_| *api != own.1)
                .map(|api| format!(" of {}", api.group()));
            let claim = entries[index].planned.as_ref().unwrap_or(&claim);
            let message = format!(
                "binding {}{} claims the same target group, {claim}, and the controller admits only one. Give each its own \
                 group, or set spec.multiClusterTargetGroup: true on all of them.",
                Quoted(other),
                of_api.unwrap_or_default()
            );
            entries[index].deny("duplicate", message);
            if claimants
                .iter()
                .all(|&index| entries[index].has_claimed_before)
            {
                entries[index].excuse(Concern::NotFromPlan);
            }
        }
    }
}
