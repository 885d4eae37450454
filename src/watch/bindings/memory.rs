//! What a watcher task remembers about its bindings from one pass to the next. This module does no I/O.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use crate::kinds::binding::Stored;
use crate::kinds::binding::watching::state::Finding;
use crate::resources::target_group::{Group, GroupArn, Observation};

/// What has been learned from the targets of the target groups that a binding's selector matches. It is reset when the
/// selector matches only the binding's current target group.
#[derive(Clone, Default)]
pub struct TargetHistory {
    /// Whether a target group that the selector matches has held only targets that are not the binding's, and so may be
    /// another cluster's. It is kept in memory so that it applies before `arnhook.dev/contested` is written.
    pub is_contested: bool,
    /// A target group that the selector matches and that has held the binding's own targets, with their IDs. It is
    /// remembered so that those targets do not look like another cluster's after the pods change.
    pub own_group: Option<(GroupArn, BTreeSet<String>)>,
}

/// A binding's state that a second read from AWS has confirmed. It is reused while the binding and its listed target
/// groups stay the same.
pub struct Confirmed {
    binding: Arc<Stored>,
    seen: Observation,
    pub finding: Finding,
    pub at: Instant,
}

/// What the watcher remembers about each binding between passes. Each map is keyed by the binding's UID.
#[derive(Default)]
pub struct Memory {
    /// The bindings that are `Current` and whose target group a load balancer uses.
    steady: HashMap<String, Arc<Stored>>,
    /// The bindings that are not `Current`, or whose selector also matches other target groups.
    confirmed: HashMap<String, Confirmed>,
    target_history: HashMap<String, TargetHistory>,
}

impl Memory {
    pub fn is_steady(&self, binding: &Arc<Stored>) -> bool {
        self.steady.get(&binding.uid) == Some(binding)
    }

    pub fn confirmed(&self, binding: &Arc<Stored>, seen: &Observation) -> Option<&Confirmed> {
        self.confirmed
            .get(&binding.uid)
            .filter(|known| known.binding == *binding && known.seen == *seen)
    }

    pub fn target_history(&self, binding: &Stored) -> TargetHistory {
        self.target_history
            .get(&binding.uid)
            .cloned()
            .unwrap_or_default()
    }

    pub fn note(
        &mut self,
        binding: &Arc<Stored>,
        finding: Finding,
        seen: Observation,
        target_history: TargetHistory,
    ) {
        self.note_failure(binding);
        let uid = binding.uid.clone();
        if finding == Finding::Current && seen.bound.as_ref().is_some_and(Group::is_in_service) {
            self.steady.insert(uid.clone(), binding.clone());
        }
        if finding == Finding::Current && seen.match_count <= 1 {
            self.target_history.remove(&uid);
            return;
        }
        self.target_history.insert(uid.clone(), target_history);
        self.confirmed.insert(
            uid,
            Confirmed {
                binding: binding.clone(),
                seen,
                finding,
                at: Instant::now(),
            },
        );
    }

    /// Forgets the binding's state after a failed read from AWS. What was learned from reading targets is kept.
    pub fn note_failure(&mut self, binding: &Stored) {
        self.confirmed.remove(&binding.uid);
        self.steady.remove(&binding.uid);
    }

    pub fn keep_only(&mut self, bindings: &[Arc<Stored>]) {
        let uids: HashSet<&str> = bindings
            .iter()
            .map(|binding| binding.uid.as_str())
            .collect();
        self.steady.retain(|uid, _| uids.contains(uid.as_str()));
        self.confirmed.retain(|uid, _| uids.contains(uid.as_str()));
        self.target_history
            .retain(|uid, _| uids.contains(uid.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::binding::BindingApi;

    fn binding(service: &str) -> Arc<Stored> {
        let object = json!({"metadata": {"uid": "1"}, "spec": {"serviceRef": {"name": service}}});
        Arc::new(Stored::read(
            BindingApi::Controller,
            &object,
            &crate::resources::Scope::default(),
        ))
    }

    fn seen(is_in_service: bool) -> Observation {
        let bound = Some(Group::example("web", &[]).in_service(is_in_service));
        Observation {
            bound,
            matches: Vec::new(),
            match_count: 0,
            foreign: None,
            names_foreign: false,
        }
    }

    fn contested() -> Memory {
        let mut memory = Memory::default();
        let target_history = TargetHistory {
            is_contested: true,
            own_group: None,
        };
        memory.note(
            &binding("web"),
            Finding::Ambiguous(crate::kinds::binding::watching::state::BoundGroup::InService),
            seen(true),
            target_history,
        );
        memory
    }

    #[test]
    fn a_confirmed_finding_stands_only_while_the_binding_and_the_listing_are_the_same() {
        for (service, is_in_service, stands) in [
            ("web", true, true),
            ("api", true, false),
            ("web", false, false),
        ] {
            assert_eq!(
                contested()
                    .confirmed(&binding(service), &seen(is_in_service))
                    .is_some(),
                stands
            );
        }
    }

    #[test]
    fn a_contest_outlasts_a_failed_read_and_ends_when_the_binding_is_current_or_gone() {
        let web = binding("web");
        let mut memory = contested();
        memory.note_failure(&web);
        assert!(
            memory.target_history(&web).is_contested
                && memory.confirmed(&web, &seen(true)).is_none()
        );
        memory.note(&web, Finding::Current, seen(true), TargetHistory::default());
        assert!(!memory.target_history(&web).is_contested);
        let mut memory = contested();
        memory.keep_only(&[]);
        assert!(!memory.target_history(&web).is_contested);
    }

    #[test]
    fn only_an_unchanged_binding_that_is_current_on_a_group_in_service_is_steady() {
        for (service, is_in_service, is_steady) in [
            ("web", true, true),
            ("api", true, false),
            ("web", false, false),
        ] {
            let mut memory = contested();
            memory.note(
                &binding("web"),
                Finding::Current,
                seen(is_in_service),
                TargetHistory::default(),
            );
            assert_eq!(memory.is_steady(&binding(service)), is_steady);
        }
    }
}
