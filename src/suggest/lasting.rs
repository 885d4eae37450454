//! Guesses which names and tags stay the same when an AWS resource is replaced. AWS does not say, so this
//! uses patterns.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::resources::{Scope, TagSelector, Tags};
use crate::text::constant_regex;

/// Matches the name suffixes that Terraform's `name_prefix` and `random_id`, Pulumi and CloudFormation generate.
static GENERATED_SUFFIX: LazyLock<Regex> =
    LazyLock::new(|| constant_regex("(?:[0-9a-f]{20,}|-[0-9a-f]{7,}|[a-z].*-[A-Z0-9]{12,})$"));

/// Matches a name suffix with both letters and digits, as from Terraform's `random_string` or a short `random_id`.
static MIXED_SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(
        "-(?:[0-9a-f]*(?:[0-9][a-f]|[a-f][0-9])[0-9a-f]*|[0-9a-z]*[0-9][a-z]+[0-9][0-9a-z]*)$",
    )
});

/// Matches a name suffix that could be a short Terraform `random_id`, but could also be a number or a word ("cafe").
static HEXADECIMAL_SUFFIX: LazyLock<Regex> =
    LazyLock::new(|| constant_regex("-(?:[0-9a-f]{2}){2,3}$"));

/// Matches tag keys that describe a single build, or a setting whose change replaces the target group.
static PASSING_KEY: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(
        "(?i)^aws:|^crossplane-name$|(?:^|[^a-z])(?:port|protocol|sha|hash|date|time|build|git|yor|ttl)(?:$|[^a-z])|version|revision|commit|timestamp|created|updated|modified|deployed|expir",
    )
});

/// Matches tag values that are likely to change when a resource is replaced: ARNs, IDs, dates, hashes and versions.
static PASSING_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(
        r"^arn:|[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9a-f]{17}|[0-9a-f]{8}-[0-9a-f]{4}-|^[a-z]+-[0-9a-f]{8}$|^v?[0-9]+\.[0-9]+\.[0-9]",
    )
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    Generated,
    LikelyGenerated,
    Doubtful,
    Chosen,
}

impl Naming {
    pub fn of(name: &str) -> Self {
        const MIN_SUFFIX: usize = 4;
        let ends_in = |suffix: &Regex| {
            suffix
                .find(name.as_bytes())
                .is_some_and(|found| found.len() > MIN_SUFFIX)
        };
        if ends_in(&GENERATED_SUFFIX) {
            Self::Generated
        } else if ends_in(&MIXED_SUFFIX) {
            Self::LikelyGenerated
        } else if ends_in(&HEXADECIMAL_SUFFIX) {
            Self::Doubtful
        } else {
            Self::Chosen
        }
    }
}

pub fn may_need_tags(name: &str) -> bool {
    matches!(
        Naming::of(name),
        Naming::Generated | Naming::LikelyGenerated
    )
}

/// Returns a selector for the tags that a replacement resource would keep, if any, and the keys of the other tags.
pub fn lasting_tags<'a>(
    tags: &'a Tags,
    generated_name: Option<&str>,
) -> (Option<TagSelector>, Vec<&'a str>) {
    selector(tags, |key, value| {
        !PASSING_KEY.is_match(in_words(key).as_bytes())
            && !PASSING_VALUE.is_match(value.as_bytes())
            && generated_name.is_none_or(|name| !value.contains(name))
    })
}

/// Returns a selector for the tags that `keeps` accepts, and the keys of the other tags.
pub fn selector(
    tags: &Tags,
    keeps: impl Fn(&str, &str) -> bool,
) -> (Option<TagSelector>, Vec<&str>) {
    let is_kept = |(key, value): &(&String, &String)| {
        // Skip a tag that a selector cannot express. The parser trims values, and rejects text that looks
        // like a template.
        let reads_back = TagSelector::parse(&serde_json::json!({*key: value}).to_string())
            .is_ok_and(|selector| selector.matches(tags));
        reads_back && keeps(key, value)
    };
    let (kept, dropped): (Vec<_>, Vec<_>) = tags.iter().partition(is_kept);
    let kept: serde_json::Value = kept
        .into_iter()
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    (
        TagSelector::parse(&kept.to_string()).ok(),
        dropped.into_iter().map(|(key, _)| key.as_str()).collect(),
    )
}

/// Replaces each whole word of `text` that is a `--scope` value with its placeholder, so that it suits every cluster.
pub fn with_placeholders(text: &str, scope: &Scope) -> String {
    let (mut portable, mut rest) = (String::new(), text);
    let is_in_word = |c: char| c.is_ascii_alphanumeric();
    while let Some(next) = rest.chars().next() {
        let starts_here = |(_, value): &(&String, &String)| {
            !portable.ends_with(is_in_word)
                && !value.is_empty()
                && rest
                    .strip_prefix(*value)
                    .is_some_and(|after| !after.starts_with(is_in_word))
        };
        match scope
            .pairs()
            .filter(starts_here)
            .max_by_key(|(_, value)| value.len())
        {
            Some((key, value)) => {
                portable.extend(["{", key, "}"]);
                rest = &rest[value.len()..];
            }
            None => {
                portable.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
    }
    portable
}

/// Splits a camel-case tag key into words: `BuildDate` becomes `Build Date`.
fn in_words(key: &str) -> String {
    let mut words = String::new();
    for c in key.chars() {
        if c.is_ascii_uppercase() && words.ends_with(|last: char| last.is_ascii_lowercase()) {
            words.push(' ');
        }
        words.push(c);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_name_is_told_from_a_chosen_one() {
        for (naming, names) in [
            (
                Naming::Generated,
                "web-20261225101112123400000001 tf20261225101112123400000001 web-3f9a1c2 k8s-shop-web-1a2b3c4d5e Shop-Targe-1A2B3C4D5E6F",
            ),
            (Naming::LikelyGenerated, "web-a1f3 web-00ff1c web-x7k2q9"),
            (Naming::Doubtful, "web-8080 web-cafe"),
            (
                Naming::Chosen,
                "web-prod api-v2-blue web-prod01 web-ec2 web-1a web-443 SHOP-AUTHENTICATION",
            ),
        ] {
            for name in names.split(' ') {
                assert_eq!(Naming::of(name), naming, "{name}");
            }
        }
    }

    #[test]
    fn a_whole_word_that_is_a_value_of_the_scope_becomes_a_placeholder() {
        let scope = Scope::parse("env=prod,cluster=prod-blue").unwrap();
        for (text, expected) in [
            ("s12-prod-blue", "s12-{cluster}"),
            ("prod-web.prod", "{env}-web.{env}"),
            ("product-nonprod", "product-nonprod"),
        ] {
            assert_eq!(with_placeholders(text, &scope), expected);
        }
    }

    #[test]
    fn every_tag_that_a_replacement_keeps_is_taken_and_no_other() {
        let lasting = [
            ("app", "web"),
            ("env", "prod"),
            ("Name", "web"),
            ("Support", "a,b"),
            ("runtime", "go"),
            ("account", "111122223333"),
        ];
        let passing = [
            ("aws:cloudformation:logical-id", "Web"),
            ("TargetPort", "80"),
            ("git_sha", "abc"),
            ("AppVersion", "2"),
            ("BuildDate", "today"),
            ("release", "v1.2.3"),
            ("vpc", "vpc-0a1b2c3d"),
            ("made", "2026-12-25"),
            ("alias", "lb/web-3f9a1c2"),
            ("padded", " x"),
            ("crossplane-name", "feed-x7k2p-9dq4m"),
        ];
        let tags = |pairs: &[(&str, &str)]| {
            pairs
                .iter()
                .map(|&(key, value)| (key.into(), value.into()))
                .collect::<Tags>()
        };
        let all = tags(&[&lasting[..], &passing].concat());
        let (selector, dropped) = lasting_tags(&all, Some("web-3f9a1c2"));
        assert_eq!(
            (selector.unwrap().tags(), dropped.len()),
            (&tags(&lasting), passing.len())
        );
        assert_eq!(lasting_tags(&tags(&passing), Some("web-3f9a1c2")).0, None);
    }
}
