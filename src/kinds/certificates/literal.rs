//! The ARNs that an object holds.

use std::collections::HashSet;

use crate::resources::certificate::agree;
use crate::text::list_items;

/// Those of each listener, with commas and as the user spelt them. Listeners that all hold the same count as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Literal(Vec<String>);

impl Literal {
    /// `None` if all are empty.
    pub fn new(mut lists: Vec<String>) -> Option<Self> {
        if lists.iter().all(|list| Some(list) == lists.first()) {
            lists.truncate(1);
        }
        let has_any = lists.iter().any(|list| !list.trim().is_empty());
        has_any.then_some(Self(lists))
    }

    /// One listener's, from the items of a list.
    pub fn join<'a>(arns: impl Iterator<Item = &'a String>) -> String {
        Vec::from_iter(arns.map(String::as_str).filter(|arn| !arn.is_empty())).join(",")
    }

    /// `None` if the listeners differ.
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

    /// Those of the first listener that has any, and does not hold `found`.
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
