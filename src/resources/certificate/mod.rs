//! ACM certificates, and the rules for choosing among them. This module does no I/O.

mod choice;
mod closest;
mod domain;
mod following;
mod search;

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

pub use choice::{Catalog, Progress, Read, choose};
pub use domain::Domains;
pub use search::{
    CertificateError, CertificateQuery, CertificateResult, CertificateSearch, Choice, Deferral,
    Held, Listener, agree,
};

use self::domain::Cover;
use super::Tags;

pub const RETIRED: &str = "arnhook.dev/retired";
/// The tag keys that stop arnhook from choosing a certificate, whatever their values, each with the reason to show.
pub const EXCLUDING_TAGS: [(&str, &str); 2] = [
    (RETIRED, "it has the tag arnhook.dev/retired"),
    (
        "elbv2.k8s.aws/cluster",
        "the controller made it, and will delete it with its Ingress",
    ),
];

/// A certificate as ACM describes it. Times are in milliseconds since the Unix epoch.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// The certificate's ARN, or its Terraform address if a plan has yet to create it.
    pub arn: String,
    /// The certificate's Terraform address, if it comes from a plan.
    pub planned: Option<Arc<str>>,
    /// The certificate's domain name (`DomainName` in ACM). A successor must have the same domain name.
    pub domain_name: String,
    /// The domain names that the certificate is known to cover, in lower case.
    pub names: Vec<String>,
    pub unlisted_names: UnlistedNames,
    /// The certificate's status in ACM, such as `ISSUED`.
    pub status: String,
    pub origin: Origin,
    pub key: Key,
    /// The reason why no load balancer can use the certificate, whatever its status.
    pub unfit: Option<&'static str>,
    /// When the certificate was created or imported. A renewal does not change this time.
    pub made_at: i64,
    pub not_before: Option<i64>,
    pub not_after: Option<i64>,
    /// The certificate's tags from ACM, or `None` until they are read, which takes a separate call.
    pub tags: Option<Arc<Tags>>,
    /// The certificate's tags from the tagging API, if it was asked. They can exclude the certificate, but only the
    /// tags from ACM can confirm a match.
    pub hinted_tags: Option<Arc<Tags>>,
    /// The reason to exclude the certificate, if the tagging API reports that it has a tag from [`EXCLUDING_TAGS`].
    pub excluding_tag: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Rsa,
    Rsa4096,
    Ec,
}

impl Key {
    /// Parses ACM's name for a key algorithm. ACM writes both `RSA_2048` and `RSA-2048`.
    pub fn of(algorithm: &str) -> Self {
        match algorithm.strip_prefix("RSA") {
            Some(size) if size.ends_with("4096") => Self::Rsa4096,
            Some(_) => Self::Rsa,
            None => Self::Ec,
        }
    }
}

/// What is known about a certificate's further domain names, when ACM's listing shows only some of them.
#[derive(Clone, Debug)]
pub enum UnlistedNames {
    None,
    Unknown,
    /// The certificate's domain names from an earlier lookup. They may be stale, so arnhook uses them only to decide
    /// whether to call `DescribeCertificate`.
    Remembered(Arc<[String]>),
}

/// Where a certificate came from. The variants are in order of preference, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Amazon,
    Imported,
    Private,
}

impl Certificate {
    /// Returns the certificate's ARN for a message, or its Terraform address, since ARNs from a plan are never shown.
    pub fn shown(&self) -> &str {
        self.planned.as_deref().unwrap_or(&self.arn)
    }

    /// Returns the reason why a load balancer cannot use the certificate at the time `now`, if there is one.
    pub fn fault(&self, now: i64) -> Option<&'static str> {
        match self.status.as_str() {
            "PENDING_VALIDATION" => Some("it is pending validation"),
            "EXPIRED" => Some("it has expired"),
            "REVOKED" => Some("it has been revoked"),
            "FAILED" | "VALIDATION_TIMED_OUT" => Some("its validation failed"),
            "ISSUED" if self.not_after.is_some_and(|end| end <= now) => Some("it has expired"),
            "ISSUED" if self.not_before.is_some_and(|start| start > now) => {
                Some("it is not valid yet")
            }
            "ISSUED" => self.unfit,
            _ => Some("it is not issued"),
        }
    }

    /// Returns the reason why arnhook does not choose the certificate for `listener`, even if the certificate works.
    pub fn exclusion(&self, listener: Listener, now: i64) -> Option<&'static str> {
        let has = |key: &str| {
            self.tags
                .as_ref()
                .is_some_and(|tags| tags.contains_key(key))
        };
        let tagged = || {
            EXCLUDING_TAGS
                .iter()
                .find(|(key, _)| has(key))
                .map(|(_, why)| *why)
        };
        let too_large = (self.key == Key::Rsa4096 && listener == Listener::Tls)
            .then_some("its key is RSA 4096, which a Network Load Balancer refuses");
        self.fault(now)
            .or(self.excluding_tag)
            .or_else(tagged)
            .or(too_large)
    }

    pub fn covers(&self, domain: &str) -> bool {
        covers(&self.names, domain)
    }

    fn cover(&self, domain: &str) -> Option<Cover> {
        Cover::of(&self.names, domain)
    }

    /// Returns the best match for `domain` that the certificate could have once all its domain names have been read.
    fn possible_cover(&self, domain: &str) -> Option<Cover> {
        let unlisted = match &self.unlisted_names {
            UnlistedNames::None => None,
            UnlistedNames::Unknown => Some(Cover::Exact),
            UnlistedNames::Remembered(names) => Cover::of(names, domain),
        };
        self.cover(domain).max(unlisted)
    }
}

/// Whether a lookup by ARN needs only a certificate's summary, or also all its domain names and tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    Summary,
    Full,
}

/// All of an account's certificates as ACM lists them, before the details of any certificate are read.
#[derive(Debug)]
pub struct CertificateListing {
    pub certificates: Vec<Certificate>,
    /// The error, if arnhook could not read the tags that exclude retired certificates and those the controller made.
    pub exclusions_failure: Option<super::AwsError>,
}

/// Whether a certificate with the lower-case domain names `names` covers `domain`.
pub fn covers(names: &[String], domain: &str) -> bool {
    Cover::of(names, domain).is_some()
}

pub fn now() -> i64 {
    let since_1970 = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    i64::try_from(since_1970.as_millis()).unwrap_or(i64::MAX)
}
