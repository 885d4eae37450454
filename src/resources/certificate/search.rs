//! The request and result types of a certificate lookup for one Kubernetes object.

use std::fmt;

use super::Domains;
use crate::resources::{AwsError, Scope, TagSelector, Tags};
use crate::text::Quoted;

/// The certificates that an object's annotations request: one for each domain, optionally filtered by tags.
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

/// Formats the query for logs and tables, as in `domains:shop.example.com tags:env=prod`.
impl fmt::Display for CertificateQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "domains:{}", self.domains)?;
        self.tags
            .iter()
            .try_for_each(|tags| write!(f, " tags:{tags}"))
    }
}

/// A request for certificates, with everything else about the Kubernetes object that affects the choice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CertificateSearch {
    pub query: CertificateQuery,
    pub scope: Scope,
    pub listener: Listener,
    /// The hostnames that the object serves, in lower case.
    pub hosts: Vec<String>,
    /// The object's current certificates, if the search is for their successors. `None` means that the best
    /// certificates are chosen regardless of the current ones.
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

/// The certificates that an object has now, and the domains that they were chosen for.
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

/// Whether two lists of certificate ARNs are equivalent. The first ARN is the listener's default, so it must be the
/// same. The order of the other ARNs does not matter.
pub fn agree(held: &[String], found: &[String]) -> bool {
    held.first() == found.first()
        && held.iter().all(|arn| found.contains(arn))
        && found.iter().all(|arn| held.contains(arn))
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choice {
    /// The ARNs of the chosen certificates, in the order of their domains and without duplicates.
    pub arns: Vec<String>,
    /// The chosen certificates as text for a message. Set only if one of them comes from a Terraform plan.
    pub planned: Option<String>,
    pub uncovered_hosts: Vec<String>,
    pub deferral: Option<Deferral>,
    /// The error, if arnhook could not read the tags that exclude retired certificates and those the controller made.
    pub exclusions_failure: Option<AwsError>,
}

/// A switch to newer certificates that arnhook has postponed, because it could do harm.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Deferral {
    /// The certificate ARNs that arnhook would have switched to.
    pub arns: Vec<String>,
    pub why: String,
}

pub type CertificateResult = Result<Choice, CertificateError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CertificateError {
    NotCovered {
        domain: String,
        /// One sentence for each certificate that almost fits the domain.
        closest: Vec<String>,
    },
    Failed(AwsError),
}
