//! Indexes a Terraform plan's target groups, so that checking a binding does not scan all of them.

use std::collections::HashMap;

use super::group::PlannedGroup;
use super::resource::Action;
use crate::resources::target_group::{GroupArn, Selector};

/// A plan's target groups, indexed by ARN, name and tag. Each `usize` is an index into `all`.
#[derive(Default)]
pub struct PlanIndex {
    all: Vec<PlannedGroup>,
    by_arn: HashMap<GroupArn, usize>,
    by_name: HashMap<String, Vec<usize>>,
    /// Any one target group whose name the plan does not know yet. The others are not kept, because one is enough to
    /// make a lookup by name uncertain.
    nameless: Option<usize>,
    by_tag: HashMap<String, HashMap<String, Vec<usize>>>,
    /// The target groups that may have tags that the plan does not show, grouped by the tag keys that it does show.
    /// Terraform modules produce few distinct sets of keys.
    by_known_keys: HashMap<Vec<String>, Vec<usize>>,
}

impl PlanIndex {
    pub fn new(groups: impl Iterator<Item = PlannedGroup>) -> Self {
        let mut index = Self::default();
        for (position, planned) in groups.enumerate() {
            index.by_arn.insert(planned.group.arn.clone(), position);
            if let Some(name) = planned.known_name() {
                index
                    .by_name
                    .entry(name.to_owned())
                    .or_default()
                    .push(position);
            }
            if planned.may_have_any_name() && (index.nameless.is_none() || planned.is_changed()) {
                index.nameless = Some(position);
            }
            for (key, value) in planned.tags.known.iter() {
                let by_value = index.by_tag.entry(key.clone()).or_default();
                by_value.entry(value.clone()).or_default().push(position);
            }
            if planned.tags.may_have_others() || planned.action == Action::Update {
                let keys = planned.tags.known.keys().cloned().collect();
                index.by_known_keys.entry(keys).or_default().push(position);
            }
            index.all.push(planned);
        }
        index
    }

    pub fn get(&self, arn: &GroupArn) -> Option<&PlannedGroup> {
        self.all.get(*self.by_arn.get(arn)?)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &PlannedGroup> {
        self.by_name
            .get(name)
            .into_iter()
            .flatten()
            .map(|&position| &self.all[position])
    }

    pub fn carrying(&self, key: &str, value: &str) -> &[usize] {
        let positions = self
            .by_tag
            .get(key)
            .and_then(|by_value| by_value.get(value));
        positions.map_or(&[], Vec::as_slice)
    }

    /// Returns every target group that may match `selector`, and perhaps others, ordered by Terraform address.
    pub fn candidates(&self, selector: &Selector) -> Vec<&PlannedGroup> {
        let lists: Vec<&[usize]> = match selector {
            Selector::Name(name) => {
                let named = self.by_name.get(name.as_str()).map(Vec::as_slice);
                named
                    .into_iter()
                    .chain([self.nameless.as_slice()])
                    .collect()
            }
            Selector::Tags(wanted) => {
                let may_carry = |(key, value): (&String, &String)| -> Vec<&[usize]> {
                    let lacking = self
                        .by_known_keys
                        .iter()
                        .filter(|(keys, _)| !keys.contains(key));
                    lacking
                        .map(|(_, positions)| positions.as_slice())
                        .chain([self.carrying(key, value)])
                        .collect()
                };
                let count =
                    |lists: &Vec<&[usize]>| lists.iter().map(|list| list.len()).sum::<usize>();
                wanted
                    .tags()
                    .iter()
                    .map(may_carry)
                    .min_by_key(count)
                    .unwrap_or_default()
            }
        };
        let mut positions = lists.concat();
        positions.sort_unstable();
        positions
            .into_iter()
            .map(|position| &self.all[position])
            .collect()
    }
}
