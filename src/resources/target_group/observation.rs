//! Finds, in a list of target groups, a binding's current target group and the matches for its selector.

use std::collections::HashMap;

use super::{Group, GroupArn, GroupName, Selector};
use crate::resources::{Foreign, Scope, TagSelector};

/// The most matching target groups to keep for a binding. A few are enough, because its state depends only on whether
/// none, one or several match or have a load balancer.
pub const MAX_MATCHES: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Observation {
    /// The target group that the binding points to, or `None` if it no longer exists.
    pub bound: Option<Group>,
    /// Some of the target groups that match the selector: first the binding's own, then any with a load balancer.
    pub matches: Vec<Group>,
    pub match_count: usize,
    /// The tag that assigns the binding's target group to another cluster, if any. Tags of other target groups are left
    /// out, because arnhook's policy may hide those target groups from the binding's namespace.
    pub foreign: Option<Foreign>,
    /// Whether the target group that the selector names belongs to another cluster.
    pub names_foreign: bool,
}

impl Observation {
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.bound.iter().chain(&self.matches)
    }
}

/// Indexes target groups by name and by tag, so that a selector does not have to scan all of them.
pub struct GroupIndex<'a> {
    by_name: HashMap<&'a str, &'a Group>,
    by_tag: HashMap<(&'a str, &'a str), Vec<&'a Group>>,
}

impl<'a> GroupIndex<'a> {
    pub fn new(groups: &'a [Group]) -> Self {
        let mut by_tag: HashMap<(&str, &str), Vec<&Group>> = HashMap::new();
        for group in groups {
            for (key, value) in group.tags.as_deref().into_iter().flatten() {
                by_tag.entry((key, value)).or_default().push(group);
            }
        }
        Self {
            by_name: groups.iter().map(|group| (group.name(), group)).collect(),
            by_tag,
        }
    }

    pub fn get(&self, arn: &GroupArn) -> Option<&'a Group> {
        self.by_name
            .get(arn.name())
            .copied()
            .filter(|group| group.arn == *arn)
    }

    pub fn named(&self, name: &GroupName) -> Option<&'a Group> {
        self.by_name.get(name.as_str()).copied()
    }

    pub fn carrying<'s>(&'s self, key: &'s str, value: &'s str) -> &'s [&'s Group] {
        self.by_tag.get(&(key, value)).map_or(&[], Vec::as_slice)
    }

    pub fn matching<'s>(&'s self, selector: &'s TagSelector) -> Vec<&'s Group> {
        let carriers = selector
            .tags()
            .iter()
            .map(|(key, value)| self.carrying(key, value));
        let fewest = carriers
            .min_by_key(|groups| groups.len())
            .unwrap_or_default();
        let matches = |group: &&Group| {
            group
                .tags
                .as_deref()
                .is_some_and(|tags| selector.matches(tags))
        };
        fewest.iter().copied().filter(matches).collect()
    }

    pub fn observe(&self, bound: &GroupArn, selector: &Selector, scope: &Scope) -> Observation {
        let mut matches = match selector {
            Selector::Name(name) => Vec::from_iter(self.named(name)),
            Selector::Tags(tags) => self.matching(tags),
        };
        let foreign = |group: &Group| scope.rules_out(group.tags.as_deref()?);

        let names_foreign = matches.iter().any(|group| foreign(group).is_some());
        matches.retain(|group| foreign(group).is_none());
        matches.sort_by_key(|group| (group.arn != *bound, !group.is_in_service()));
        Observation {
            bound: self.get(bound).cloned(),
            match_count: matches.len(),
            foreign: self.get(bound).and_then(foreign),
            names_foreign,
            matches: matches.into_iter().take(MAX_MATCHES).cloned().collect(),
        }
    }
}
