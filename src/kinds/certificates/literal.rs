//! The certificate ARNs that are written in a Kubernetes object.

use std::collections::HashSet;

use crate::resources::certificate::agree;
use crate::text::list_items;

/// An object's certificate ARNs: one comma-separated string for each listener, as the user wrote it.
/// If all listeners have the same string, it is stored only once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Literal(Vec<String>);

impl Literal {
    /// Takes a comma-separated string of ARNs for each listener. Returns `None` if all the strings are empty.
    pub fn new(mut lists: Vec<String>) -> Option<Self> {
        if lists.iter().all(|list| Some(list) == lists.first()) {
            lists.truncate(1);
        }
        let has_any = lists.iter().any(|list| !list.trim().is_empty());
        has_any.then_some(Self(lists))
    }

    /// Joins one listener's ARNs with commas, and skips empty items.
    pub fn join<'a>(arns: impl Iterator<Item = &'a String>) -> String {
        Vec::from_iter(arns.map(String::as_str).filter(|arn| !arn.is_empty())).join(",")
    }

    /// Returns the ARNs that all listeners share, or `None` if the listeners have different ARNs.
    pub fn shared(&self) -> Option<&str> {
        match self.0.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }

    pub fn arns(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let all = self.0.iter().flat_map(|list| list_items(list));
        all.filter(|arn| seen.insert(*arn))
            .map(str::to_owned)
            .collect()
    }

    /// Returns the ARNs of the first listener whose certificates differ from `found`. Skips listeners without ARNs.
    pub fn other_than(&self, found: &[String]) -> Option<&str> {
        let agrees =
            |list: &str| agree(&Vec::from_iter(list_items(list).map(str::to_owned)), found);
        let mut lists = self.0.iter().map(String::as_str);
        lists.find(|list| !list.is_empty() && !agrees(list))
    }

    pub fn agrees_with(&self, found: &[String]) -> bool {
        self.other_than(found).is_none()
    }
}
