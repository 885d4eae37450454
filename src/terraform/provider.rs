//! The settings of a Terraform `provider` block that affect its resources but do not show in their attributes.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use crate::text::constant_regex;

/// Matches an AWS region name. A plan shows which variable an expression uses but not how, so the variable's value is
/// taken as the region only if it looks like one.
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
    /// The provider takes its region from the environment, so it is assumed to be the region that arnhook uses.
    #[default]
    Usual,
    Named(String),
    Unknown,
}

impl Provider {
    /// Reads a `provider` block. `constant` returns an expression's value if the plan contains it. `is_settled` says
    /// whether Terraform knew an expression's value at plan time.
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
        // If the provider's `ignore_tags` settings cannot be read, assume that it may ignore any tag key.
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
