//! Decides whether a target group is free, meaning that no other cluster uses it. If a binding took another cluster's
//! target group, the controller would deregister that cluster's targets.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::resources::target_group::{Group, Target};

pub const MAX_TARGETS_NAMED: usize = 3;

/// Whether a target group's targets belong to a given binding. Draining targets are ignored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Occupancy {
    /// At least one target is the binding's, or was until its pods changed. The set has the IDs of all such targets.
    Own(BTreeSet<String>),
    Empty,
    /// No target belongs to the binding. The list has a few of the targets' IDs, for messages.
    Others(Vec<String>),
    /// The owner of the targets is unknown. The text says what could not be read, and why.
    Unreadable(String),
}

/// Why a binding must not move to a target group. Each message continues a sentence that starts with the group's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Obstacle {
    #[error("is already bound by {0}")]
    Bound(String),
    #[error("holds only targets that are not this binding's, such as {}, and may be another cluster's", .0.join(", "))]
    Others(Vec<String>),
    #[error(
        "is empty now, but the selector once matched a target group that held only another owner's targets, so this \
         group may be another cluster's"
    )]
    Contested,
    #[error("may be another cluster's, and arnhook could not read {0}")]
    Unreadable(String),
}

/// The target IDs known to be a binding's own: its Service's addresses, the cluster's instances, and the targets of its
/// current target group.
#[derive(Default)]
pub struct OwnTargets {
    ids: HashSet<String>,
    /// The binding's own targets that were in the target group at an earlier poll.
    held_before: BTreeSet<String>,
    unreadable: Option<String>,
}

impl OwnTargets {
    pub fn after(held_before: BTreeSet<String>) -> Self {
        Self {
            held_before,
            ..Self::default()
        }
    }

    pub fn extend<'a>(&mut self, ids: impl IntoIterator<Item = &'a String>) {
        self.ids.extend(ids.into_iter().map(|id| canonical(id)));
    }

    pub fn add(&mut self, source: &str, read: Result<Vec<String>, impl std::fmt::Display>) {
        match read {
            Ok(ids) => self.extend(&ids),
            Err(error) => drop(self.unreadable.get_or_insert(format!("{source} ({error})"))),
        }
    }
}

/// Normalizes a target ID for comparison, because one IPv6 address can be written in many ways.
pub fn canonical(id: &str) -> String {
    id.parse()
        .map_or_else(|_| id.to_owned(), |address: IpAddr| address.to_string())
}

impl Occupancy {
    /// Decides whose targets `group` holds. `own_vpc` is the binding's VPC. Ports are not compared, because a changed
    /// port is the usual reason to replace a target group.
    pub fn of(group: &Group, targets: &[Target], own: &OwnTargets, own_vpc: Option<&str>) -> Self {
        let staying: Vec<&str> = targets
            .iter()
            .filter(|target| !target.is_leaving)
            .map(|target| target.id.as_str())
            .collect();
        // Two VPCs can use the same IP addresses, so a matching address in another VPC proves nothing.
        let is_elsewhere = group
            .vpc_id
            .as_deref()
            .zip(own_vpc)
            .is_some_and(|(theirs, ours)| theirs != ours);
        let is_own = |id: &String| {
            own.held_before.contains(id)
                || own.ids.contains(id) && !(is_elsewhere && id.parse::<IpAddr>().is_ok())
        };
        let mut held: BTreeSet<String> = staying
            .iter()
            .map(|id| canonical(id))
            .filter(is_own)
            .collect();
        // A target group that held the binding's pods stays the binding's while the pods are replaced, until another
        // owner's target is healthy in it.
        let was_free = !own.held_before.is_empty();
        if !held.is_empty() || (was_free && !targets.iter().any(Target::is_healthy)) {
            held.extend(own.held_before.iter().cloned());
            Self::Own(held)
        } else if staying.is_empty() {
            Self::Empty
        } else if let Some(unreadable) = &own.unreadable {
            Self::Unreadable(unreadable.clone())
        } else {
            let mut named = staying;
            named.sort_unstable();
            Self::Others(
                named
                    .into_iter()
                    .take(MAX_TARGETS_NAMED)
                    .map(str::to_owned)
                    .collect(),
            )
        }
    }

    /// Returns the healthy targets that a new binding would take from another cluster, sorted.
    pub fn evicted(
        group: &Group,
        targets: &[Target],
        own: &OwnTargets,
        own_vpc: Option<&str>,
    ) -> Vec<String> {
        // Judge each instance separately, because two clusters' Auto Scaling groups can share a target group, so one
        // instance of this cluster there says nothing about the others.
        let holds_instances = group.target_type.as_deref() == Some("instance");
        if !holds_instances && Self::of(group, targets, own, own_vpc).is_own() {
            return Vec::new();
        }
        let is_evicted = |target: &&Target| {
            target.is_healthy() && !(holds_instances && own.ids.contains(&target.id))
        };
        let mut ids: Vec<String> = targets
            .iter()
            .filter(is_evicted)
            .map(|target| target.id.clone())
            .collect();
        ids.sort_unstable();
        ids
    }

    pub fn is_own(&self) -> bool {
        matches!(self, Self::Own(_))
    }

    /// Returns why the binding must not move to the target group, if there is a reason. `is_contested` means that the
    /// selector has matched another owner's group before. An empty group is then refused: it may have scaled to zero.
    pub fn obstacle(&self, is_contested: bool) -> Option<Obstacle> {
        match self {
            Self::Own(_) => None,
            Self::Empty => is_contested.then_some(Obstacle::Contested),
            Self::Others(ids) => Some(Obstacle::Others(ids.clone())),
            Self::Unreadable(what) => Some(Obstacle::Unreadable(what.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_that_was_free_stays_so_until_it_has_healthy_targets_and_none_of_the_bindings() {
        for (id, state, is_free) in [
            ("10.0.0.1", "healthy", true),
            ("10.0.0.1", "draining", true),
            ("10.9.9.9", "initial", true),
            ("10.9.9.9", "healthy", false),
        ] {
            let own = OwnTargets::after(["10.0.0.1".to_owned()].into());
            let targets = [Target::example(id, state)];
            let found = Occupancy::of(&Group::example("new", &[]), &targets, &own, None);
            assert_eq!(found.is_own(), is_free, "{id} is {state}");
        }
    }

    #[test]
    fn a_group_is_free_if_it_holds_an_own_target_or_is_empty_and_not_contested() {
        // `~` marks a target that drains, and `?` a source that cannot be read. The group is in vpc-1.
        for (targets, own_ids, vpc, is_contested, expected) in [
            ("", "10.0.0.1", Some("vpc-1"), false, "free"),
            ("", "?", Some("vpc-1"), false, "free"),
            ("10.9.9.9~", "10.0.0.1", Some("vpc-1"), false, "free"),
            ("", "10.0.0.1", Some("vpc-1"), true, "Contested"),
            ("10.0.0.1 10.9.9.9", "10.0.0.1", Some("vpc-1"), true, "free"),
            ("10.0.0.1", "? 10.0.0.1", None, false, "free"),
            ("2001:DB8:0::1", "2001:db8::1", Some("vpc-1"), false, "free"),
            ("i-01", "i-01", Some("vpc-2"), false, "free"),
            ("10.0.0.1", "10.0.0.1", Some("vpc-2"), false, "Others"),
            ("10.9.9.9", "10.0.0.1", Some("vpc-1"), false, "Others"),
            ("10.9.9.9", "", Some("vpc-1"), false, "Others"),
            (
                "10.9.9.9 10.0.0.1~",
                "10.0.0.1",
                Some("vpc-1"),
                false,
                "Others",
            ),
            ("10.9.9.9", "? 10.0.0.1", Some("vpc-1"), false, "Unreadable"),
        ] {
            let target = |id: &str| {
                Target::example(
                    id.trim_end_matches('~'),
                    if id.ends_with('~') {
                        "draining"
                    } else {
                        "healthy"
                    },
                )
            };
            let listed: Vec<Target> = targets.split_whitespace().map(target).collect();
            let mut own = OwnTargets::default();
            for id in own_ids.split_whitespace() {
                own.add(
                    "a source",
                    if id == "?" {
                        Err("refused")
                    } else {
                        Ok(vec![id.into()])
                    },
                );
            }
            let obstacle = Occupancy::of(&Group::example("new", &[]), &listed, &own, vpc)
                .obstacle(is_contested);
            let found = obstacle.map_or("free".into(), |obstacle| format!("{obstacle:?}"));
            assert!(
                found.starts_with(expected),
                "{targets} against {own_ids}: {found}"
            );
        }
    }
}
