//! What is asked about an object's certificates, and what the answer holds.

use std::fmt;

use super::Domains;
use crate::resources::{AwsError, Scope, TagSelector, Tags};
use crate::text::Quoted;

/// What an object's annotations ask for: a certificate for each of some domains.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CertificateQuery {
    pub domains: Domains,
    pub tags: Option<TagSelector>,
}

impl CertificateQuery {
    pub fn in_words(&self) -> String {
        format!("the certificates for {}", Quoted(&self.domains.to_string()))
    }
}

/// The form for logs and tables: `domains:shop.example.com tags:env=prod`.
impl fmt::Display for CertificateQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "domains:{}", self.domains)?;
        self.tags
            .iter()
            .try_for_each(|tags| write!(f, " tags:{tags}"))
    }
}

/// A query, with all else about the object that bears on the choice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CertificateSearch {
    pub query: CertificateQuery,
    pub scope: Scope,
    pub listener: Listener,
    /// Those that the object serves, in lower case.
    pub hosts: Vec<String>,
    /// What to follow from. Without it, this is a full lookup.
    pub held: Option<Held>,
}

impl CertificateSearch {
    pub fn needs_tags(&self) -> bool {
        self.query.tags.is_some() || !self.scope.is_empty()
    }

    pub fn admits(&self, tags: &Tags) -> bool {
        self.scope.admits(tags)
            && self
                .query
                .tags
                .as_ref()
                .is_none_or(|wanted| wanted.matches(tags))
    }
}

/// The protocol of the listener that will get the certificates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Listener {
    Https,
    Tls,
}

/// The certificates that an object holds, and the domains for which it got them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Held {
    pub arns: Vec<String>,
    pub domains: Domains,
}

impl Held {
    pub fn is_the_same_as(&self, arns: &[String]) -> bool {
        agree(&self.arns, arns)
    }
}

/// The first is the listener's default. The order of the others means nothing.
pub fn agree(held: &[String], found: &[String]) -> bool {
    held.first() == found.first()
        && held.iter().all(|arn| found.contains(arn))
        && found.iter().all(|arn| held.contains(arn))
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choice {
    /// In the order of their domains, without repeats.
    pub arns: Vec<String>,
    /// The same for people, if any of them comes from a plan.
    pub planned: Option<String>,
    pub uncovered_hosts: Vec<String>,
    pub deferral: Option<Deferral>,
    /// Why it is not known which certificates have a mark.
    pub marks_failure: Option<AwsError>,
}

/// Following stays where it is, because going on could do harm.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Deferral {
    /// Where it would have gone.
    pub arns: Vec<String>,
    pub why: String,
}

pub type CertificateResult = Result<Choice, CertificateError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CertificateError {
    NotCovered {
        domain: String,
        /// A sentence on each of the certificates that come closest.
        closest: Vec<String>,
    },
    Failed(AwsError),
}
