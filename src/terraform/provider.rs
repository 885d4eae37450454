//! What a provider's block does to its resources that their own values do not show.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use crate::text::constant_regex;

/// The plan does not say what an expression does with a variable, so any other value is not the region itself.
static REGION: LazyLock<Regex> = LazyLock::new(|| constant_regex("^[a-z]+(?:-[a-z]+)+-[0-9]+$"));

#[derive(Default)]
pub struct Provider {
    pub region: Region,
    pub may_have_unknown_default_tags: bool,
    ignored_keys: Vec<String>,
    ignored_prefixes: Vec<String>,
}

#[derive(Default, PartialEq, Eq)]
pub enum Region {
    /// The environment's, which is ours too.
    #[default]
    Usual,
    Named(String),
    Unknown,
}

impl Provider {
    /// `constant` gives an expression's value if the plan has it, and `is_settled` says whether the plan knew it.
    pub fn read(
        block: &Value,
        constant: impl Fn(&Value) -> Option<Value>,
        is_settled: impl Fn(&Value) -> bool,
    ) -> Self {
        let expressions = &block["expressions"];
        let region = match constant(&expressions["region"]) {
            Some(Value::String(region)) if REGION.is_match(region.as_bytes()) => {
                Region::Named(region)
            }
            _ if !expressions["region"].is_null() && !block["alias"].is_null() => Region::Unknown,
            _ => Region::Usual,
        };
        let ignored = |key: &str| match &expressions["ignore_tags"][0][key] {
            Value::Null => Some(Vec::new()),
            expression => serde_json::from_value::<Option<Vec<String>>>(constant(expression)?)
                .ok()
                .map(Option::unwrap_or_default),
        };
        // If they cannot be read, any key may be ignored.
        let (ignored_keys, ignored_prefixes) = ignored("keys")
            .zip(ignored("key_prefixes"))
            .unwrap_or((Vec::new(), vec![String::new()]));
        Self {
            region,
            may_have_unknown_default_tags: !is_settled(&expressions["default_tags"][0]["tags"]),
            ignored_keys,
            ignored_prefixes,
        }
    }

    pub fn region(&self) -> Option<&str> {
        if let Region::Named(region) = &self.region {
            Some(region)
        } else {
            None
        }
    }

    pub fn ignores_tags(&self) -> bool {
        !self.ignored_keys.is_empty() || !self.ignored_prefixes.is_empty()
    }

    pub fn ignores_tag(&self, key: &str) -> bool {
        self.ignored_keys.iter().any(|ignored| ignored == key)
            || self
                .ignored_prefixes
                .iter()
                .any(|prefix| key.starts_with(prefix))
    }
}
