//! A resource's tags, as far as a Terraform plan knows them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::attributes::Attribute;
use super::provider::Provider;
use crate::resources::{TagSelector, Tags};

#[derive(Clone, Default)]
pub struct PlannedTags {
    pub known: Arc<Tags>,
    unknown_keys: BTreeSet<String>,
    /// Whether the resource may have tags that the plan does not list, as when one unknown value hides all of the
    /// provider's default tags.
    may_have_more: bool,
    /// The resource's provider, kept because its `ignore_tags` setting says which tags the plan does not show.
    provider: Arc<Provider>,
}

impl PlannedTags {
    /// Reads a resource's tags from a plan. `is_planned` is false for values that Terraform read from AWS.
    pub fn read(attributes: &Attribute, provider: &Arc<Provider>, is_planned: bool) -> Self {
        let all = attributes.get("tags_all");
        let own = attributes.get("tags");
        let mut known = Tags::new();
        let mut unknown_keys = BTreeSet::new();
        let mut may_have_more = own.is_unknown();
        // The Cloud Control provider (`awscc`) writes tags as a list of key-value pairs instead of a map.
        let pairs = own
            .items()
            .iter()
            .map(|pair| (pair.text("key"), pair.get("value")));
        let entries = all.entries().iter().chain(own.entries());
        for entry in entries
            .map(|(key, value)| (Some(key.as_str()), value))
            .chain(pairs)
        {
            match entry {
                (None, _) => may_have_more = true,
                (Some(key), Attribute::Unknown) => drop(unknown_keys.insert(key.to_owned())),
                (Some(key), value) => drop(known.insert(
                    key.to_owned(),
                    value.as_text().unwrap_or_default().to_owned(),
                )),
            }
        }
        // `tags_all` repeats the values of `tags` without flagging them as sensitive or unknown, so drop those values.
        known.retain(|key, _| !unknown_keys.contains(key) && !own.is_unknown());
        // An unknown `tags_all` suggests hidden tags only if `tags` is not empty, because the provider also leaves
        // `tags_all` unknown for a resource without tags.
        may_have_more |= all.is_unknown() && !own.entries().is_empty();
        let shows_defaults = all.entries().len() > own.entries().len();
        may_have_more |= is_planned && provider.may_have_unknown_default_tags && !shows_defaults;
        Self {
            known: Arc::new(known),
            unknown_keys,
            may_have_more,
            provider: provider.clone(),
        }
    }

    /// Returns the planned tags, plus the tags in AWS (`today`) that the plan mentions neither before nor after the
    /// apply, and so leaves alone.
    pub fn on_top_of(&self, today: &Tags, before: &Self) -> Self {
        let mut known = today.clone();
        known.retain(|key, _| !before.known.contains_key(key) && !self.unknown_keys.contains(key));
        known.extend(Tags::clone(&self.known));
        Self {
            known: Arc::new(known),
            provider: Arc::default(),
            ..self.clone()
        }
    }

    /// Returns the tags, or `None` unless the plan knows every tag that Terraform manages on the resource.
    pub fn all(&self) -> Option<Arc<Tags>> {
        (self.unknown_keys.is_empty() && !self.may_have_more).then(|| self.known.clone())
    }

    pub fn may_have_others(&self) -> bool {
        self.all().is_none() || self.provider.ignores_tags()
    }

    pub fn is_unknown(&self, key: &str) -> bool {
        !self.known.contains_key(key)
            && (self.may_have_more
                || self.unknown_keys.contains(key)
                || self.provider.ignores_tag(key))
    }

    /// Whether the tags match `selector`, or `None` if that depends on tags that the plan does not know.
    pub fn matches(&self, selector: &TagSelector) -> Option<bool> {
        let mut is_sure = true;
        for (key, value) in selector.tags() {
            match self.known.get(key) {
                Some(known) if known == value => {}
                _ if self.is_unknown(key) => is_sure = false,
                _ => return Some(false),
            }
        }
        if !selector.scope().admits(&self.known) {
            return Some(false);
        }
        (is_sure
            && !selector
                .scope()
                .pairs()
                .any(|(key, _)| self.is_unknown(key)))
        .then_some(true)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn tags_match_or_do_not_only_if_the_plan_knows() {
        let selector = TagSelector::parse("app=web,env=prod").unwrap();
        let both = json!({"app": "web", "env": "prod"});
        let pair = |key: &str, value: Value| json!({"key": key, "value": value});
        for (values, marks, expected) in [
            (
                json!({"tags": {"app": "web"}, "tags_all": both}),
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
                json!({"tags": both, "tags_all": both}),
                json!({"tags": {"env": true}}),
                None,
            ),
            (json!({"tags_all": both}), json!({"tags": true}), None),
            (
                json!({"tags": [pair("app", "web".into()), pair("env", "prod".into())]}),
                json!({}),
                Some(true),
            ),
            (
                json!({"tags": [pair("app", "web".into()), pair("env", Value::Null)]}),
                json!({"tags": [{}, {"value": true}]}),
                None,
            ),
        ] {
            let attributes = Attribute::read(&values, [&marks, &Value::Null], &|_| true);
            let tags = PlannedTags::read(&attributes, &Arc::default(), true);
            assert_eq!(tags.matches(&selector), expected, "{values} with {marks}");
        }
    }
}
