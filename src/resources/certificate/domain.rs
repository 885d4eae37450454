//! Parses lists of domains, and decides whether a certificate's names cover a domain.

use std::fmt;

use crate::text::{Quoted, is_unrendered, list_items, unrendered};

/// The most domains that one object may request, which is the most certificates that a listener can have.
const MAX_DOMAINS: usize = 100;
const MAX_DOMAIN_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// One or more domains in lower case, in the user's order and without repeats.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Domains(Vec<String>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DomainError {
    #[error("it is empty; give at least one domain, as in shop.example.com")]
    Empty,
    #[error("{0}")]
    Unrendered(&'static str),
    #[error("{} is an ARN; give the domain that the certificate is for", Quoted(.0))]
    Arn(String),
    #[error("{} is a URL; give just the domain, with no scheme, port or path", Quoted(.0))]
    Url(String),
    #[error("{} holds {character:?}; a domain holds letters, digits, hyphens and dots (for other letters, write it in Punycode)", Quoted(.domain))]
    Character { domain: String, character: char },
    #[error("{} has a * elsewhere than as its whole first label; write a wildcard as in *.example.com", Quoted(.0))]
    Wildcard(String),
    #[error("{} is too long, or has a label that is empty or too long", Quoted(.0))]
    Length(String),
    #[error("it has more than {MAX_DOMAINS} domains")]
    TooMany,
}

impl Domains {
    pub fn parse(text: &str) -> Result<Self, DomainError> {
        if is_unrendered(text) {
            return Err(DomainError::Unrendered(unrendered(text)));
        }
        let mut domains = Vec::new();
        for item in list_items(text) {
            check(item)?;
            let domain = item.to_ascii_lowercase();
            if !domains.contains(&domain) {
                domains.push(domain);
            }
            if domains.len() > MAX_DOMAINS {
                return Err(DomainError::TooMany);
            }
        }
        if domains.is_empty() {
            Err(DomainError::Empty)
        } else {
            Ok(Self(domains))
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

fn check(domain: &str) -> Result<(), DomainError> {
    let shown = || crate::text::shorten(domain, MAX_DOMAIN_BYTES);
    let rest = domain.strip_prefix("*.").unwrap_or(domain);
    let odd = rest
        .chars()
        .find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '.' | '_'));
    let has_bad_label = rest
        .split('.')
        .any(|label| !(1..=MAX_LABEL_BYTES).contains(&label.len()));
    match odd {
        Some(':')
            if domain
                .get(..4)
                .is_some_and(|start| start.eq_ignore_ascii_case("arn:")) =>
        {
            Err(DomainError::Arn(shown()))
        }
        Some(':' | '/') => Err(DomainError::Url(shown())),
        Some('*') => Err(DomainError::Wildcard(shown())),
        Some(character) => Err(DomainError::Character {
            domain: shown(),
            character,
        }),
        None if has_bad_label || domain.len() > MAX_DOMAIN_BYTES => {
            Err(DomainError::Length(shown()))
        }
        None => Ok(()),
    }
}

impl fmt::Display for Domains {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(","))
    }
}

/// How a certificate's names cover a domain. An exact match compares greater than a wildcard match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cover {
    Wildcard,
    Exact,
}

impl Cover {
    /// Returns the best way in which `names` cover `domain`. A wildcard covers one label, and not the apex domain.
    pub fn of(names: &[String], domain: &str) -> Option<Self> {
        let parent = domain.split_once('.').map(|(_, parent)| parent);
        let cover = |name: &String| {
            if name == domain {
                Some(Self::Exact)
            } else {
                (parent.is_some() && name.strip_prefix("*.") == parent).then_some(Self::Wildcard)
            }
        };
        names.iter().filter_map(cover).max()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_spaces_newlines_and_a_trailing_dot_or_comma_make_no_difference() {
        for text in [
            "shop.example.com,*.example.com",
            " Shop.Example.COM. , *.example.com,\r\n",
            "shop.example.com\n*.example.com.\nshop.example.com",
        ] {
            assert_eq!(
                Domains::parse(text).unwrap().to_string(),
                "shop.example.com,*.example.com"
            );
        }
    }

    #[test]
    fn a_bad_list_says_what_is_wrong() {
        let many: String = (0..101)
            .map(|index| format!("d{index}.example.com,"))
            .collect();
        for (text, words) in [
            (" ,\n", "it is empty"),
            ("{{ .Values.host }}", "unrendered template"),
            (
                "a.com, https://shop.example.com/",
                r#""https://shop.example.com/" is a URL"#,
            ),
            ("shop.example.com:443", "is a URL"),
            (
                "arn:aws:acm:us-east-1:111122223333:certificate/1",
                "is an ARN",
            ),
            ("bücher.example", "Punycode"),
            ("[a.com]", "holds '['"),
            ("shop.*.com", "has a * elsewhere"),
            ("shop..com", "label that is empty"),
            (&many, "more than 100"),
        ] {
            let message = Domains::parse(text).unwrap_err().to_string();
            assert!(message.contains(words), "{text}: {message}");
        }
    }

    #[test]
    fn any_list_that_parses_reads_back_from_its_own_spelling() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let pick = |_| {
                random
                    .choice(["a", "B", ".", ".", "*", ",", " ", "é", ":"])
                    .unwrap()
            };
            let text: String = (0..6).map(pick).collect();
            if let Ok(domains) = Domains::parse(&text) {
                assert_eq!(Domains::parse(&domains.to_string()), Ok(domains), "{text}");
            }
        }
    }
}
