//! Validates target group names, and suggests similar names for a name that does not exist.

use rapidfuzz::distance::osa;

use crate::text::{is_unrendered, unrendered};

const MAX_LENGTH: usize = 32;

/// A name that AWS would accept for a target group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupName(String);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("it is empty; give a name, and check that the template's value is set")]
    Empty,
    #[error("{0}")]
    Unrendered(&'static str),
    #[error(
        "it is an ARN given as a name; put an ARN in spec.targetGroupARN, or give just the name"
    )]
    IsArn,
    #[error("it holds {0:?}, and a name may hold only letters, digits and hyphens")]
    Character(char),
    #[error("it has {0} characters, and a name may have at most {MAX_LENGTH}")]
    TooLong(usize),
    #[error("a name may not start or end with a hyphen")]
    HyphenAtEnd,
}

impl GroupName {
    /// Parses a target group name. Trims the surrounding whitespace and keeps the case.
    pub fn parse(text: &str) -> Result<Self, NameError> {
        let name = text.trim();
        Self::check(name).map(|()| Self(name.to_owned()))
    }

    /// Checks `name` against the ELBv2 naming rules, which are the same for target groups and load balancers.
    pub fn check(name: &str) -> Result<(), NameError> {
        if let Some(odd) = name
            .chars()
            .find(|c| !c.is_ascii_alphanumeric() && *c != '-')
        {
            Err(if is_unrendered(name) {
                NameError::Unrendered(unrendered(name))
            } else if name.starts_with("arn:") {
                NameError::IsArn
            } else {
                NameError::Character(odd)
            })
        } else if name.is_empty() {
            Err(NameError::Empty)
        } else if name.len() > MAX_LENGTH {
            Err(NameError::TooLong(name.len()))
        } else if name.starts_with('-') || name.ends_with('-') {
            Err(NameError::HyphenAtEnd)
        } else {
            Ok(())
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Returns the names that `wanted` could be a typo for, closest first. A name that differs only in case is closest.
pub fn near_names<'a>(wanted: &GroupName, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    // Keep more suggestions than a denial shows, because arnhook's policy may hide some names from the requester.
    const MAX_NAMES: usize = 20;
    const MIN_PREFIX: usize = 3;
    let folded = wanted.0.to_ascii_lowercase();
    let comparator = osa::BatchComparator::new(folded.bytes());
    let max_edits = (folded.len() / 3).clamp(1, 3);
    let mut near: Vec<(usize, &str)> = names
        .filter(|name| *name != wanted.0)
        .filter_map(|name| {
            let edits = comparator.distance(name.bytes().map(|byte| byte.to_ascii_lowercase()));
            // Also suggest longer names that start with `wanted`, as when Terraform's name_prefix has added a suffix.
            let extends = folded.len() >= MIN_PREFIX
                && name
                    .get(..folded.len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(&folded));
            (edits <= max_edits || extends).then_some((edits, name))
        })
        .collect();
    if near.len() > MAX_NAMES {
        near.select_nth_unstable(MAX_NAMES);
        near.truncate(MAX_NAMES);
    }
    near.sort_unstable();
    near.into_iter().map(|(_, name)| name.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_rules_of_elbv2() {
        let longest = "a".repeat(32);
        let too_long = "a".repeat(33);
        for (text, expected) in [
            ("Web--1", Ok("Web--1")),
            (" web\n", Ok("web")),
            (&longest, Ok(longest.as_str())),
            (&too_long, Err(NameError::TooLong(33))),
            (" ", Err(NameError::Empty)),
            ("-web", Err(NameError::HyphenAtEnd)),
            ("web-", Err(NameError::HyphenAtEnd)),
            ("web_prod", Err(NameError::Character('_'))),
            ("wéb", Err(NameError::Character('é'))),
            (
                "{{ .Values.group }}",
                Err(NameError::Unrendered(unrendered("{{"))),
            ),
            ("web-${ENV}", Err(NameError::Unrendered(unrendered("{{")))),
            ("arn:aws:elasticloadbalancing", Err(NameError::IsArn)),
        ] {
            assert_eq!(
                GroupName::parse(text).map(|name| name.0),
                expected.map(str::to_owned),
                "{text}"
            );
        }
    }

    #[test]
    fn near_names_put_a_difference_of_case_first() {
        let names = [
            "web-prod2",
            "billing",
            "web-prod-20260101",
            "WEB-PROD",
            "wbe-prod",
            "web-prod",
        ];
        let near = near_names(&GroupName::parse("web-prod").unwrap(), names.into_iter());
        assert_eq!(
            near,
            ["WEB-PROD", "wbe-prod", "web-prod2", "web-prod-20260101"]
        );
    }
}
