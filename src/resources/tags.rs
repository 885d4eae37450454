//! AWS tags, and the selectors that find resources by their tags.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer as _, MapAccess, Visitor};

use super::{Placeholders, Scope, UnknownPlaceholder};
use crate::text::{Quoted, edit_distance, is_unrendered, shorten, unrendered};

// AWS's limits for the tags of one resource.
const MAX_TAGS: usize = 50;
const MAX_KEY_CHARS: usize = 128;
const MAX_VALUE_CHARS: usize = 256;
/// The size limit for a tag selector's text. It fits the most tags that AWS allows, with every character escaped.
const MAX_TEXT_BYTES: usize = 256 * 1024;

pub type Tags = BTreeMap<String, String>;

/// One or more tags that a resource must all have in order to match. Their order does not matter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TagSelector {
    tags: Tags,
    /// The tags that identify this cluster. The selector never matches a resource that is tagged for another cluster.
    scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TagsError {
    #[error("it is empty; give at least one tag, as in app=web,env=prod")]
    Empty,
    #[error("{0}")]
    Unrendered(&'static str),
    #[error("its pairs are separated by {0}; put a comma between them, as in app=web,env=prod")]
    Separator(&'static str),
    #[error("the pair {} has no \"=\"; write key=value, or a JSON object if a key or value holds a comma", Quoted(.0))]
    NoEquals(String),
    #[error("the value {} has an empty key", Quoted(.0))]
    EmptyKey(String),
    #[error("the key {} is repeated; give each key once", Quoted(.0))]
    RepeatedKey(String),
    #[error("the tag {} is longer than AWS allows ({MAX_KEY_CHARS} characters for a key, {MAX_VALUE_CHARS} for a value)", Quoted(.0))]
    TooLong(String),
    #[error("it has more than the {MAX_TAGS} tags that a resource can carry")]
    TooMany,
    #[error("it starts with \"{{\" but is not a JSON object of strings: {0}")]
    Json(String),
    #[error(transparent)]
    Placeholder(#[from] UnknownPlaceholder),
}

impl TagSelector {
    /// Parses a tag selector written as `app=web,env=prod` or `{"app": "web", "env": "prod"}`.
    pub fn parse(text: &str) -> Result<Self, TagsError> {
        let text = text.trim();
        if text.len() > MAX_TEXT_BYTES {
            return Err(TagsError::TooMany);
        }
        if is_unrendered(text) {
            return Err(TagsError::Unrendered(unrendered(text)));
        }
        let pairs = if text.starts_with('{') {
            json_pairs(text)?
        } else {
            comma_pairs(text)?
        };
        let mut tags = Tags::new();
        for (key, value) in &pairs {
            let key = key.trim();
            let value = value.trim();
            // JSON escapes can hide an unrendered template in the raw text, so check the decoded key and value too.
            if let Some(text) = [key, value].into_iter().find(|text| is_unrendered(text)) {
                return Err(TagsError::Unrendered(unrendered(text)));
            }
            if key.is_empty() {
                return Err(TagsError::EmptyKey(value.to_owned()));
            }
            if key.chars().count() > MAX_KEY_CHARS || value.chars().count() > MAX_VALUE_CHARS {
                return Err(TagsError::TooLong(key.to_owned()));
            }
            if tags.insert(key.to_owned(), value.to_owned()).is_some() {
                return Err(TagsError::RepeatedKey(key.to_owned()));
            }
        }
        match tags.len() {
            0 => Err(TagsError::Empty),
            1..=MAX_TAGS => Ok(Self {
                tags,
                scope: Scope::default(),
            }),
            _ => Err(TagsError::TooMany),
        }
    }

    /// Expands the placeholders in the tag values, and makes the selector exclude other clusters' resources.
    pub fn within(mut self, placeholders: Placeholders<'_>) -> Result<Self, TagsError> {
        for value in self.tags.values_mut() {
            *value = placeholders.expand(value)?.into_owned();
        }
        self.scope = placeholders.scope.clone();
        Ok(self)
    }

    pub fn parse_within(text: &str, placeholders: Placeholders<'_>) -> Result<Self, TagsError> {
        Self::parse(text)?.within(placeholders)
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    pub fn tags(&self) -> &Tags {
        &self.tags
    }

    pub fn matches(&self, tags: &Tags) -> bool {
        self.is_carried_by(tags) && self.scope.admits(tags)
    }

    /// Whether `tags` include all of the selector's tags, even if the resource belongs to another cluster.
    pub fn is_carried_by(&self, tags: &Tags) -> bool {
        self.tags
            .iter()
            .all(|(key, value)| tags.get(key) == Some(value))
    }

    /// Returns a hint for a tag selector that matched nothing, if its pairs seem to be separated by spaces.
    pub fn likely_mistake(&self, written: &str) -> Option<String> {
        let (key, value) = self
            .tags
            .iter()
            .find(|(_, value)| hides_a_pair(value, ' '))?;
        Some(format!(
            "{} gives the key {} the whole value {}. Put a comma between the pairs, as in app=web,env=prod.",
            Quoted(written.trim()),
            Quoted(key),
            Quoted(value)
        ))
    }

    /// Scores how close `tags` are to the selector. Each matching tag gives two points. A tag with a typo in its value,
    /// or different case in its key, gives one.
    pub fn closeness(&self, tags: &Tags) -> usize {
        let points = |(key, value): (&String, &String)| match tags.get(key) {
            Some(actual) if actual == value => 2,
            Some(actual) => usize::from(
                actual.eq_ignore_ascii_case(value)
                    || edit_distance(actual, value) <= (value.len() / 3).min(2),
            ),
            None => usize::from(
                tags.iter()
                    .any(|(other, actual)| other.eq_ignore_ascii_case(key) && actual == value),
            ),
        };
        self.tags.iter().map(points).sum()
    }
}

/// Formats the tag selector as text that parses back to the same selector.
impl fmt::Display for TagSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let needs_json = |text: &str| {
            text.chars()
                .any(|c| matches!(c, ',' | '=' | '{') || c.is_control())
        };
        if self
            .tags
            .iter()
            .any(|(key, value)| needs_json(key) || needs_json(value))
        {
            return f.write_str(&serde_json::to_string(&self.tags).map_err(|_| fmt::Error)?);
        }
        let pairs: Vec<String> = self
            .tags
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        f.write_str(&pairs.join(","))
    }
}

fn hides_a_pair(value: &str, separator: char) -> bool {
    value
        .split_once(separator)
        .is_some_and(|(_, rest)| rest.contains('='))
}

fn comma_pairs(text: &str) -> Result<Vec<(String, String)>, TagsError> {
    // Skip empty pairs, because a loop in a template often leaves a trailing comma.
    text.split(',')
        .map(str::trim)
        .filter(|pair| !pair.is_empty())
        .map(|pair| match pair.split_once('=') {
            // AWS allows no semicolon or line break in a tag, so the user must have meant one as a separator. Spaces
            // are not rejected, because a tag may contain them.
            Some((_, value)) if hides_a_pair(value, ';') => {
                Err(TagsError::Separator("a semicolon"))
            }
            Some((_, value)) if hides_a_pair(value, '\n') => {
                Err(TagsError::Separator("a line break"))
            }
            Some((key, value)) => Ok((key.to_owned(), value.to_owned())),
            None => Err(TagsError::NoEquals(pair.to_owned())),
        })
        .collect()
}

/// Parses a JSON object into a list of key-value pairs, because a map would hide a repeated key.
fn json_pairs(text: &str) -> Result<Vec<(String, String)>, TagsError> {
    struct Pairs;
    impl<'de> Visitor<'de> for Pairs {
        type Value = Vec<(String, String)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    let mut reader = serde_json::Deserializer::from_str(text);
    let pairs = reader
        .deserialize_map(Pairs)
        .and_then(|pairs| reader.end().map(|()| pairs));
    pairs.map_err(|error| TagsError::Json(shorten(&error.to_string(), 120)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_give_the_tags() {
        for (text, expected) in [
            ("app=web,env=prod", vec![("app", "web"), ("env", "prod")]),
            (
                " env = prod ,\n app = web,\n",
                vec![("app", "web"), ("env", "prod")],
            ),
            (
                "Cost Centre=r&d / ü@x:1,flag=",
                vec![("Cost Centre", "r&d / ü@x:1"), ("flag", "")],
            ),
            ("token=a=b", vec![("token", "a=b")]),
            (
                r#"{"a=b": "c,d", " e ": ""}"#,
                vec![("a=b", "c,d"), ("e", "")],
            ),
        ] {
            let selector = TagSelector::parse(text).unwrap();
            let tags: Vec<_> = selector
                .tags
                .iter()
                .map(|(k, v)| (k.as_str(), v.as_str()))
                .collect();
            assert_eq!(tags, expected);
        }
    }

    #[test]
    fn a_broken_selector_says_what_is_wrong() {
        let many: Vec<_> = (0..51).map(|i| format!("k{i}=v")).collect();
        for (text, words) in [
            ("", "it is empty"),
            (" , ", "it is empty"),
            ("{}", "it is empty"),
            ("app=web,prod", r#"the pair "prod" has no "=""#),
            ("=web", "empty key"),
            ("app=a, app=a", r#"the key "app" is repeated"#),
            (r#"{"app":"a","app":"b"}"#, r#"the key "app" is repeated"#),
            (r#"{"port": 80}"#, "expected a string"),
            (r#"{"a":"b"} x"#, "trailing characters"),
            ("{{ .Values.tags }}", "unrendered template"),
            ("app=${APP}", "unrendered template"),
            (r#"{"app": "$\u007bAPP}"}"#, "unrendered template"),
            (
                &format!("app={}", "x".repeat(257)),
                "longer than AWS allows",
            ),
            (&many.join(","), "more than the 50 tags"),
        ] {
            let message = TagSelector::parse(text).unwrap_err().to_string();
            assert!(message.contains(words), "{text}: {message}");
        }
    }
}
