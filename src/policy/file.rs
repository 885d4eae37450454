//! Parses the YAML policy file, which says which namespaces may bind which target groups.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Mode, NAMESPACE_PLACEHOLDER, Policy, Rule};
use crate::resources::Scope;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PolicyFile {
    #[serde(default)]
    mode: Mode,
    #[serde(default)]
    exempt_users: Vec<String>,
    #[serde(default)]
    exempt_groups: Vec<String>,
    rules: Vec<RuleEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleEntry {
    // `deserialize_with` makes the key required. Without it, serde would report a missing key as an empty one.
    #[serde(deserialize_with = "Patterns::deserialize")]
    namespaces: Patterns,
    #[serde(default)]
    names: Patterns,
    #[serde(default)]
    tags: TagPatterns,
    #[serde(default)]
    roles: Patterns,
}

// An empty key in a policy rule is an error. If it were treated as omitted, the rule would allow every target group.
#[derive(Default, Deserialize)]
#[serde(try_from = "Option<Vec<String>>")]
struct Patterns(Vec<String>);

#[derive(Default, Deserialize)]
#[serde(try_from = "Option<BTreeMap<String, String>>")]
struct TagPatterns(BTreeMap<String, String>);

impl TryFrom<Option<Vec<String>>> for Patterns {
    type Error = String;

    fn try_from(patterns: Option<Vec<String>>) -> Result<Self, String> {
        let patterns = patterns.unwrap_or_default();
        check_not_empty(patterns.len()).map(|()| Self(patterns))
    }
}

impl TryFrom<Option<BTreeMap<String, String>>> for TagPatterns {
    type Error = String;

    fn try_from(patterns: Option<BTreeMap<String, String>>) -> Result<Self, String> {
        let patterns = patterns.unwrap_or_default();
        check_not_empty(patterns.len()).map(|()| Self(patterns))
    }
}

fn check_not_empty(count: usize) -> Result<(), String> {
    if count == 0 {
        return Err(
            "a key of this policy rule is empty: add an entry under the key, or remove the key"
                .to_owned(),
        );
    }
    Ok(())
}

/// Replaces the placeholders in a rule's patterns with the cluster's `--scope` values.
/// `{namespace}` stays, because its value differs for each request.
fn expand(rule: &mut Rule, scope: &Scope, file: &str) -> Result<(), PolicyError> {
    let lists = [&mut rule.namespaces, &mut rule.names, &mut rule.roles];
    for pattern in lists.into_iter().flatten().chain(rule.tags.values_mut()) {
        let refusal = |why: String| {
            let line = file
                .lines()
                .position(|line| line.contains(pattern.as_str()));
            let at_line = line
                .map(|index| format!(" at line {}", index + 1))
                .unwrap_or_default();
            PolicyError(format!(
                "the pattern {pattern:?}{at_line} cannot be used: {why}"
            ))
        };
        let expanded = scope
            .placeholders(NAMESPACE_PLACEHOLDER)
            .expand_all(pattern);
        let expanded = expanded.map_err(|error| refusal(error.to_string()))?;
        if expanded
            .replace(NAMESPACE_PLACEHOLDER, "")
            .contains(['{', '}'])
        {
            return Err(refusal(
                "it has a brace that does not belong to a placeholder".to_owned(),
            ));
        }
        *pattern = expanded;
    }
    Ok(())
}

impl Policy {
    pub fn parse(bytes: &[u8], scope: &Scope) -> Result<Self, PolicyError> {
        let options = serde_saphyr::options! { with_snippet: false };
        let text = crate::text::decode(bytes).map_err(|error| PolicyError(error.to_string()))?;
        let file: PolicyFile =
            serde_saphyr::from_str_with_options(&text, options).map_err(|error| {
                PolicyError(error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
            })?;
        let rules = file.rules.into_iter().map(|rule| Rule {
            namespaces: rule.namespaces.0,
            names: rule.names.0,
            tags: rule.tags.0,
            roles: rule.roles.0,
        });
        let mut rules: Vec<Rule> = rules.collect();
        rules
            .iter_mut()
            .try_for_each(|rule| expand(rule, scope, &text))?;
        Ok(Self {
            mode: file.mode,
            exempt_users: file.exempt_users,
            exempt_groups: file.exempt_groups,
            rules,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_file_names_the_cause_and_the_line() {
        for (text, words, line) in [
            ("mode: enforce\nrule: []\n", "unknown field `rule`", 2),
            (
                "rules:\n  - namespaces: [a]\n    name: [b]\n",
                "unknown field `name`",
                3,
            ),
            ("rules: []\nmode: audit\n", "audit", 2),
            ("rules:\n  - names: [b]\n", "missing field `namespaces`", 2),
            (
                "rules:\n  - namespaces: [a]\n    names: []\n",
                "is empty",
                3,
            ),
            ("rules:\n  - namespaces: [a]\n    names:\n", "is empty", 3),
            ("rules:\n  - namespaces: [a]\n    tags:\n", "is empty", 3),
            (
                "rules:\n  - namespaces: [a]\n    names: ['{ns}-*']\n",
                "unknown placeholder",
                3,
            ),
            ("rules: []\nrules: []\n", "duplicate", 2),
            ("rules:\n  - namespaces: [a\n", "bracket", 2),
        ] {
            let message = Policy::parse(text.as_bytes(), &Scope::default())
                .unwrap_err()
                .to_string();
            assert!(
                message.contains(words) && message.contains(&format!("line {line}")),
                "{text}: {message}"
            );
        }
    }

    #[test]
    fn an_empty_file_is_not_a_policy() {
        for text in ["", "# nothing yet\n", "{}"] {
            assert!(
                Policy::parse(text.as_bytes(), &Scope::default()).is_err(),
                "{text}"
            );
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let clean = "mode: warn\nexemptUsers: [u]\nrules:\n  - namespaces: [a]\n";
        let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let read = |text: &str| {
            format!(
                "{:?}",
                Policy::parse(text.as_bytes(), &Scope::default()).unwrap()
            )
        };
        assert_eq!(read(&saved), read(clean));
    }
}
