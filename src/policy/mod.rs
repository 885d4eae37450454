//! The policy that says which namespaces may bind which target groups. This module does no I/O.

mod file;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::resources::Tags;

/// The policy in force, which is replaced whenever the policy file is reloaded.
pub type CurrentPolicy = Arc<Mutex<Option<Arc<Policy>>>>;

const NAMESPACE_PLACEHOLDER: &str = "{namespace}";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    Warn,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    exempt_users: Vec<String>,
    exempt_groups: Vec<String>,
    rules: Vec<Rule>,
}

/// One rule of the policy file. An empty list means that the file omitted that key.
#[derive(Clone, Debug)]
struct Rule {
    namespaces: Vec<String>,
    names: Vec<String>,
    tags: BTreeMap<String, String>,
    roles: Vec<String>,
}

/// The user who sent an admission request, as the API server authenticated them.
#[derive(Debug, Default)]
pub struct User {
    pub username: String,
    pub groups: Vec<String>,
}

impl User {
    /// Returns the username and Kubernetes groups with which the API server authenticates a ServiceAccount.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        Self {
            username: format!("system:serviceaccount:{namespace}:{name}"),
            groups: vec![
                "system:serviceaccounts".to_owned(),
                format!("system:serviceaccounts:{namespace}"),
                "system:authenticated".to_owned(),
            ],
        }
    }

    /// Returns an empty user, for checking a manifest that nobody has sent to the API server yet.
    pub fn nobody() -> &'static Self {
        static NOBODY: User = User {
            username: String::new(),
            groups: Vec::new(),
        };
        &NOBODY
    }
}

/// The namespace of a binding that asks for a target group, and the IAM role that the binding names, if any.
#[derive(Clone, Copy, Debug)]
pub struct Claimant<'a> {
    pub namespace: &'a str,
    pub role: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judgement {
    Allowed,
    Refused,
    /// Only a policy rule with tags could allow the target group, and the caller did not pass the target group's tags.
    NeedsTags,
}

impl Policy {
    pub fn exempts(&self, user: &User) -> bool {
        self.exempt_users.contains(&user.username)
            || user
                .groups
                .iter()
                .any(|group| self.exempt_groups.contains(group))
    }

    /// Whether any policy rule applies to the namespace and IAM role of `claimant`.
    pub fn has_rule_for(&self, claimant: Claimant<'_>) -> bool {
        self.rules.iter().any(|rule| rule.covers(claimant))
    }

    /// Whether the policy forbids arnhook to assume the IAM role that a binding names.
    pub fn refuses_role(&self, claimant: Claimant<'_>) -> bool {
        self.mode == Mode::Enforce && claimant.role.is_some() && !self.has_rule_for(claimant)
    }

    pub fn judge(
        &self,
        claimant: Claimant<'_>,
        group_name: &str,
        tags: Option<&Tags>,
    ) -> Judgement {
        let mut judgement = Judgement::Refused;
        for rule in self.rules.iter().filter(|rule| rule.covers(claimant)) {
            if !rule.names.is_empty() && !any_matches(&rule.names, claimant, group_name) {
                continue;
            }
            match tags {
                _ if rule.tags.is_empty() => return Judgement::Allowed,
                Some(tags) if rule.allows_tags(claimant, tags) => return Judgement::Allowed,
                Some(_) => {}
                None => judgement = Judgement::NeedsTags,
            }
        }
        judgement
    }

    /// Describes the target groups that `claimant` may bind, with one phrase for each policy rule that applies.
    pub fn allowed_groups(&self, claimant: Claimant<'_>) -> Vec<String> {
        let fill = |pattern: &String| pattern.replace(NAMESPACE_PLACEHOLDER, claimant.namespace);
        let describe = |rule: &Rule| {
            let names: Vec<String> = rule.names.iter().map(fill).collect();
            let tags: Vec<String> = rule
                .tags
                .iter()
                .map(|(key, value)| format!("{key}={}", fill(value)))
                .collect();
            let named = (!names.is_empty()).then(|| format!("named {}", names.join(" or ")));
            let tagged = (!tags.is_empty()).then(|| format!("tagged {}", tags.join(",")));
            format!(
                "groups {}",
                named
                    .into_iter()
                    .chain(tagged)
                    .collect::<Vec<_>>()
                    .join(" and ")
            )
        };
        self.rules
            .iter()
            .filter(|rule| rule.covers(claimant))
            .map(describe)
            .collect()
    }
}

impl Rule {
    fn covers(&self, claimant: Claimant<'_>) -> bool {
        let role_fits = match claimant.role {
            Some(role) => any_matches(&self.roles, claimant, role),
            None => self.roles.is_empty(),
        };
        role_fits && any_matches(&self.namespaces, claimant, claimant.namespace)
    }

    fn allows_tags(&self, claimant: Claimant<'_>, tags: &Tags) -> bool {
        self.tags.iter().all(|(key, pattern)| {
            tags.get(key)
                .is_some_and(|value| matches(pattern, claimant, value))
        })
    }
}

fn any_matches(patterns: &[String], claimant: Claimant<'_>, text: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| matches(pattern, claimant, text))
}

fn matches(pattern: &str, claimant: Claimant<'_>, text: &str) -> bool {
    // Refuse a namespace that contains `*` or `?`, because they would act as wildcards in the pattern. Only a manifest
    // given to `arnhook check` can have such a namespace.
    if pattern.contains(NAMESPACE_PLACEHOLDER) && claimant.namespace.contains(['*', '?']) {
        return false;
    }
    WildMatch::new(&pattern.replace(NAMESPACE_PLACEHOLDER, claimant.namespace)).matches(text)
}

#[cfg(test)]
mod tests {
    use super::Judgement::{Allowed, NeedsTags, Refused};
    use super::*;

    #[test]
    fn one_rule_must_hold_in_full() {
        let policy = Policy::parse(
            br#"
rules:
  - {namespaces: ["shop-*"], names: ["shop-*"]}
  - {namespaces: ["team-*"], tags: {owner: "{namespace}"}}
  - {namespaces: [both], names: ["{namespace}-*"], tags: {env: "{env}"}}
  - {namespaces: [edge], roles: ["arn:aws:iam::111122223333:role/edge-*"]}
"#,
            &crate::resources::Scope::parse("env=prod").unwrap(),
        )
        .unwrap();
        let edge = Some("arn:aws:iam::111122223333:role/edge-1");
        for (namespace, role, name, tag, expected) in [
            ("shop-eu", None, "shop-web", None, Allowed),
            ("shop-eu", None, "pay-web", None, Refused),
            ("shop-eu", None, "Shop-web", None, Refused),
            ("shop-eu", edge, "shop-web", None, Refused),
            ("workshop-eu", None, "shop-web", None, Refused),
            ("team-a", None, "x", None, NeedsTags),
            ("team-a", None, "x", Some(("owner", "team-a")), Allowed),
            ("team-a", None, "x", Some(("owner", "team-ab")), Refused),
            ("team-*", None, "x", Some(("owner", "team-b")), Refused),
            ("both", None, "both-1", Some(("env", "prod")), Allowed),
            ("both", None, "both-1", Some(("env", "dev")), Refused),
            ("both", None, "other", Some(("env", "prod")), Refused),
            ("edge", edge, "anything", None, Allowed),
            ("edge", None, "anything", None, Refused),
            (
                "edge",
                Some("arn:aws:iam::111122223333:role/admin"),
                "anything",
                None,
                Refused,
            ),
        ] {
            let tags = tag.map(|(key, value)| Tags::from([(key.into(), value.into())]));
            let judgement = policy.judge(Claimant { namespace, role }, name, tags.as_ref());
            assert_eq!(judgement, expected, "{namespace} {role:?} {name} {tag:?}");
        }
    }
}
