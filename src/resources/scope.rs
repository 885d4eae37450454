//! The cluster's scope: the tags, such as `env=prod`, that identify this cluster's AWS resources. Only this module
//! decides which resources belong to another cluster, and what placeholders such as `{env}` expand to.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use super::{TagSelector, Tags, TagsError};
use crate::text::{Quoted, constant_regex, is_unrendered};

const NAMESPACE: &str = "namespace";
/// Matches a placeholder such as `{env}`. AWS allows no braces in names, tags or domains. Quotes are excluded so that a
/// JSON object does not match.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| constant_regex(r#"\{[^{}"]+\}"#));
/// Matches a valid key or value in the cluster's scope tags. The Helm chart's schema has the same pattern. It excludes
/// every character that has a special meaning in a tag selector or a policy.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex("^[A-Za-z0-9_.:/@+-]([A-Za-z0-9_.:/@+ -]{0,126}[A-Za-z0-9_.:/@+-])?$")
});

/// The tags that identify this cluster's AWS resources, such as `env=prod`. An empty scope excludes no resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope(Option<Arc<Tags>>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScopeError {
    #[error(transparent)]
    Pairs(#[from] TagsError),
    #[error("{} must be 1 to 128 letters, digits, inner spaces and characters among _.:/@+-", Quoted(.0))]
    Word(String),
    #[error(
        "the key {NAMESPACE} is reserved, because {{{NAMESPACE}}} stands for each object's namespace"
    )]
    Namespace,
}

/// The tag that shows that a target group or a certificate belongs to another cluster. Its text is worded to come after
/// "has" in a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the tag {}, and this cluster's scope is {scope}", Quoted(.tag))]
pub struct Foreign {
    tag: String,
    scope: Scope,
}

impl Scope {
    /// Parses the cluster's scope from tags written as `env=prod,cluster=blue`.
    pub fn parse(text: &str) -> Result<Self, ScopeError> {
        match TagSelector::parse(text) {
            Err(TagsError::Empty) => Ok(Self::default()),
            pairs => Self::new(pairs?.tags().clone()),
        }
    }

    pub fn new(tags: Tags) -> Result<Self, ScopeError> {
        if let Some(word) = tags
            .keys()
            .chain(tags.values())
            .find(|word| !WORD.is_match(word.as_bytes()))
        {
            return Err(ScopeError::Word(word.clone()));
        }
        if tags.contains_key(NAMESPACE) {
            return Err(ScopeError::Namespace);
        }
        Ok(Self((!tags.is_empty()).then(|| Arc::new(tags))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.as_deref().into_iter().flatten()
    }

    /// Returns the tag that assigns a resource to another cluster: a key of this cluster's scope with a different
    /// value. A resource without that key is shared between clusters.
    pub fn rules_out(&self, tags: &Tags) -> Option<Foreign> {
        self.pairs().find_map(|(key, ours)| {
            let theirs = tags.get(key).filter(|theirs| *theirs != ours)?;
            Some(Foreign {
                tag: format!("{key}={theirs}"),
                scope: self.clone(),
            })
        })
    }

    pub fn admits(&self, tags: &Tags) -> bool {
        self.pairs()
            .all(|(key, ours)| tags.get(key).is_none_or(|theirs| theirs == ours))
    }

    /// Returns the `key=value` pairs of the cluster's scope that `tags` lack. If none is missing, the resource is
    /// tagged for this cluster.
    pub fn missing_from(&self, tags: &Tags) -> Vec<String> {
        let missing = self
            .pairs()
            .filter(|(key, ours)| tags.get(*key) != Some(ours));
        missing
            .map(|(key, value)| format!("{key}={value}"))
            .collect()
    }

    /// Returns the placeholder values for an object in `namespace`, which is empty for a cluster-scoped object.
    pub fn placeholders<'a>(&'a self, namespace: &'a str) -> Placeholders<'a> {
        Placeholders {
            scope: self,
            namespace,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<String> = self
            .pairs()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        f.write_str(&pairs.join(","))
    }
}

#[derive(Clone, Copy)]
pub struct Placeholders<'a> {
    pub scope: &'a Scope,
    namespace: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "it has the unknown placeholder {}. {known} To define a placeholder, add its key to arnhook's scope (the chart's \
     value scope; --scope or --values on the command line)",
    Quoted(.unknown)
)]
pub struct UnknownPlaceholder {
    unknown: String,
    known: String,
}

impl Placeholders<'_> {
    fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        let of_scope = self
            .scope
            .pairs()
            .map(|(key, value)| (key.as_str(), value.as_str()));
        of_scope
            .chain([(NAMESPACE, self.namespace)])
            .filter(|(_, value)| !value.is_empty())
    }

    /// Replaces placeholders such as `{env}` in `text`. Text with Helm's or Terraform's own syntax left in it is
    /// returned unchanged, so that the parser of the value can report that mistake.
    pub fn expand<'t>(&self, text: &'t str) -> Result<Cow<'t, str>, UnknownPlaceholder> {
        if !text.contains('{') || is_unrendered(text) {
            return Ok(text.into());
        }
        self.expand_all(text).map(Cow::from)
    }

    pub fn expand_all(&self, text: &str) -> Result<String, UnknownPlaceholder> {
        let mut expanded = String::new();
        let mut done = 0;
        for found in PLACEHOLDER.find_iter(text.as_bytes()) {
            let key = &text[found.start() + 1..found.end() - 1];
            let (_, value) = self
                .all()
                .find(|(known, _)| *known == key)
                .ok_or_else(|| self.unknown(key))?;
            expanded.extend([&text[done..found.start()], value]);
            done = found.end();
        }
        Ok(expanded + &text[done..])
    }

    /// Returns a sentence for a denial that shows what `written` expands to, or `None` if expansion changes nothing.
    pub fn explain(&self, written: &str) -> Option<String> {
        let expanded = self
            .expand(written)
            .ok()
            .filter(|expanded| expanded != written)?;
        Some(format!(
            "Here {} stands for {}.",
            Quoted(written.trim()),
            Quoted(expanded.trim())
        ))
    }

    fn unknown(&self, key: &str) -> UnknownPlaceholder {
        let known: Vec<String> = self.all().map(|(key, _)| format!("{{{key}}}")).collect();
        UnknownPlaceholder {
            unknown: format!("{{{key}}}"),
            known: if key == NAMESPACE {
                "An object with cluster scope has no namespace.".to_owned()
            } else if known.is_empty() {
                "No placeholders are defined for this object.".to_owned()
            } else {
                format!("Known here: {}.", known.join(", "))
            },
        }
    }
}

/// Whether `text` has a placeholder, such as `{env}`, whose value comes from the cluster's scope tags.
pub fn depends_on_scope(text: &str) -> bool {
    PLACEHOLDER
        .find_iter(text.as_bytes())
        .any(|found| found.as_bytes() != b"{namespace}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blue() -> Scope {
        Scope::parse(" env=prod, cluster=blue,").unwrap()
    }

    #[test]
    fn only_another_value_for_one_of_its_keys_rules_out() {
        for (tags, foreign) in [
            ("app=cart", None),
            ("env=prod", None),
            ("env=prod,cluster=blue,Cluster=green", None),
            ("env=prod,cluster=green", Some("cluster=green")),
            ("env=Prod", Some("env=Prod")),
            ("env=", Some("env=")),
        ] {
            let tags = TagSelector::parse(tags).unwrap().tags().clone();
            assert_eq!(
                blue()
                    .rules_out(&tags)
                    .map(|foreign| foreign.tag)
                    .as_deref(),
                foreign
            );
            assert_eq!(
                (blue().admits(&tags), Scope::default().admits(&tags)),
                (foreign.is_none(), true)
            );
        }
    }

    #[test]
    fn placeholders_are_expanded_once_and_an_unknown_one_is_told_the_known() {
        let scope = blue();
        for (written, expected) in [
            ("cart-{env}-{cluster}", "cart-prod-blue"),
            ("{namespace}{env}é", "shopprodé"),
            (r#"{"app": "{namespace}"}"#, r#"{"app": "shop"}"#),
            ("${env}", "${env}"),
            ("{{ .Values.env }}", "{{ .Values.env }}"),
            (
                "cart-{Env}",
                r#""{Env}". Known here: {cluster}, {env}, {namespace}."#,
            ),
        ] {
            match scope.placeholders("shop").expand(written) {
                Ok(expanded) => assert_eq!(expanded, expected),
                Err(error) => assert!(error.to_string().contains(expected), "{error}"),
            }
        }
    }

    #[test]
    fn any_text_expands_or_is_refused_and_one_without_braces_stays() {
        let mut random = fastrand::Rng::with_seed(1);
        let scope = blue();
        for _ in 0..5000 {
            let text: String = (0..6)
                .map(|_| random.choice(["{", "}", "env", "é", "\"", "$"]).unwrap())
                .collect();
            if let Ok(expanded) = scope.placeholders("shop").expand(&text) {
                assert!(
                    expanded == text || expanded == text.replace("{env}", "prod"),
                    "{text}"
                );
            }
        }
    }

    #[test]
    fn an_invalid_scope_says_what_is_wrong() {
        for (text, words) in [
            ("prod", "has no \"=\""),
            ("env=", "\"\" must be 1 to 128"),
            ("env=prod*", "\"prod*\" must be"),
            ("env={cluster}", "must be"),
            ("env=prod cluster=blue", "must be"),
            ("env=a,env=b", "is repeated"),
            ("namespace=shop", "is reserved"),
        ] {
            let message = Scope::parse(text).unwrap_err().to_string();
            assert!(message.contains(words), "{text}: {message}");
        }
    }
}
