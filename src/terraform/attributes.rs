//! A resource's values, some of which are not known yet. A sensitive one counts as unknown.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::resources::{TagSelector, Tags};

/// No attribute that we read is a boolean, so one can stand for any value that is unknown.
const UNKNOWN: Value = Value::Bool(true);

#[derive(Clone, Debug)]
pub struct Attributes(Value);

impl Attributes {
    /// Each of `marks` has the shape of `values`, with `true` where one is to be hidden. `None` if there are no values.
    pub fn new(mut values: Value, marks: &[&Value]) -> Option<Self> {
        values.as_object()?;
        marks.iter().for_each(|marks| hide(&mut values, marks));
        Some(Self(values))
    }

    pub fn get(&self, key: &str) -> &Value {
        if is_unknown(&self.0) {
            &self.0
        } else {
            &self.0[key]
        }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).as_str().filter(|text| !text.is_empty())
    }

    pub fn is_unknown(&self, key: &str) -> bool {
        is_unknown(self.get(key))
    }

    /// Only from version 6 does the provider give it apart from the ARN.
    pub fn region(&self) -> Option<&str> {
        self.text("region")
            .or_else(|| self.text("arn")?.split(':').nth(3))
    }

    pub fn tags(&self) -> PlannedTags {
        let all = self.get("tags_all");
        let own = self.get("tags");
        let entries = [all, own]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten();
        let mut tags = PlannedTags::default();
        for (key, value) in entries {
            match value {
                Value::String(text) => drop(tags.known.insert(key.clone(), text.clone())),
                value if is_unknown(value) => drop(tags.unknown_keys.insert(key.clone())),
                _ => {}
            }
        }
        // `tags_all` repeats the values of `tags` without their marks.
        tags.known
            .retain(|key, _| !tags.unknown_keys.contains(key) && !is_unknown(own));
        // With no tags at all, the provider leaves `tags_all` unknown too.
        tags.may_have_more = is_unknown(own)
            || (is_unknown(all) && own.as_object().is_some_and(|own| !own.is_empty()));
        tags
    }
}

pub fn is_unknown(value: &Value) -> bool {
    *value == UNKNOWN
}

fn hide(value: &mut Value, marks: &Value) {
    match (value, marks) {
        (value, Value::Bool(true)) => *value = UNKNOWN,
        (Value::Object(values), Value::Object(marks)) => {
            for (key, marks) in marks {
                hide(values.entry(key).or_insert(Value::Null), marks);
            }
        }
        (Value::Array(values), Value::Array(marks)) => values
            .iter_mut()
            .zip(marks)
            .for_each(|(value, marks)| hide(value, marks)),
        _ => {}
    }
}

#[derive(Clone, Debug, Default)]
pub struct PlannedTags {
    pub known: Tags,
    unknown_keys: BTreeSet<String>,
    /// The provider's default tags are not known while any of the resource's own is not.
    may_have_more: bool,
}

impl PlannedTags {
    pub fn are_known(&self) -> bool {
        self.unknown_keys.is_empty() && !self.may_have_more
    }

    /// `None` if that turns on what is not known yet.
    pub fn matches(&self, selector: &TagSelector) -> Option<bool> {
        let mut is_sure = true;
        for (key, value) in selector.tags() {
            match self.known.get(key) {
                Some(known) if known == value => {}
                None if self.may_have_more || self.unknown_keys.contains(key) => is_sure = false,
                _ => return Some(false),
            }
        }
        if !selector.scope().admits(&self.known) {
            return Some(false);
        }
        let may_differ = |(key, _): (&String, &String)| {
            !self.known.contains_key(key) && (self.may_have_more || self.unknown_keys.contains(key))
        };
        (is_sure && !selector.scope().pairs().any(may_differ)).then_some(true)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tags_match_or_do_not_only_if_the_plan_knows() {
        let selector = TagSelector::parse("app=web,env=prod").unwrap();
        for (values, marks, expected) in [
            (
                json!({"tags": {"app": "web"}, "tags_all": {"app": "web", "env": "prod"}}),
                json!({}),
                Some(true),
            ),
            (
                json!({"tags": {"app": "web"}, "tags_all": {"app": "web"}}),
                json!({}),
                Some(false),
            ),
            (
                json!({"tags": null}),
                json!({"tags_all": true}),
                Some(false),
            ),
            (
                json!({"tags": {"app": "web"}}),
                json!({"tags": {"id": true}, "tags_all": true}),
                None,
            ),
            (
                json!({"tags": {"app": "api"}}),
                json!({"tags": {"env": true}, "tags_all": true}),
                Some(false),
            ),
            (
                json!({"tags": {"app": "web", "env": "prod"}, "tags_all": {"app": "web", "env": "prod"}}),
                json!({"tags": {"env": true}}),
                None,
            ),
            (
                json!({"tags_all": {"app": "web", "env": "prod"}}),
                json!({"tags": true}),
                None,
            ),
        ] {
            let tags = Attributes::new(values.clone(), &[&marks]).unwrap().tags();
            assert_eq!(tags.matches(&selector), expected, "{values} with {marks}");
        }
    }
}
