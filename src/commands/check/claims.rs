//! Two bindings that claim one group.

use std::collections::{BTreeMap, HashSet};

use super::report::{Entry, Grade};
use crate::text::Quoted;

/// Upstream allows two bindings on one group only if all of them say that it is shared.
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
        let names: Vec<String> = claimants
            .iter()
            .map(|&index| entries[index].location.qualified_name())
            .collect();
        if names.iter().collect::<HashSet<_>>().len() < 2
            || claimants.iter().all(|&index| entries[index].is_shareable)
        {
            continue;
        }
        for (&index, own) in claimants.iter().zip(&names) {
            let other = names.iter().find(|name| *name != own).unwrap_or(own);
            let message = format!(
                "binding {} claims the same target group, {claim}, and the controller admits only one. Give each its own \
                 group, or set spec.multiClusterTargetGroup: true on all of them.",
                Quoted(other)
            );
            entries[index].deny("duplicate", message);
        }
    }
}
