//! ACM certificates, and choosing among them. No I/O.

mod choice;
mod closest;
mod domain;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

pub use choice::{Progress, Read, choose};
pub use domain::Domains;

use self::domain::Cover;
use super::{AwsError, TagSelector, Tags};
use crate::text::Quoted;

/// What ACM said about a certificate. Times are in milliseconds since 1970.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub arn: String,
    /// In lower case.
    pub names: Vec<String>,
    pub unlisted_names: UnlistedNames,
    /// As ACM spells it, such as `ISSUED`.
    pub status: String,
    pub origin: Origin,
    pub is_rsa: bool,
    /// Why no load balancer can use it, whatever its status.
    pub unfit: Option<&'static str>,
    /// When it was created or imported. A renewal does not move this.
    pub made_at: i64,
    pub not_before: Option<i64>,
    pub not_after: Option<i64>,
    /// `None` until read: tags cost a call of their own.
    pub tags: Option<Arc<Tags>>,
}

/// The names that a listing left out.
#[derive(Clone, Debug)]
pub enum UnlistedNames {
    None,
    Unknown,
    /// From an earlier lookup, so they only say whether it is worth describing.
    Remembered(Arc<[String]>),
}

/// The preferred comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Amazon,
    Imported,
    Private,
}

impl Certificate {
    /// Why it cannot be used at `now`.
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

    pub fn covers(&self, domain: &str) -> bool {
        self.cover(domain).is_some()
    }

    fn cover(&self, domain: &str) -> Option<Cover> {
        Cover::of(&self.names, domain)
    }

    /// The best that it may turn out to be, once all its names have been read.
    fn possible_cover(&self, domain: &str) -> Option<Cover> {
        let unlisted = match &self.unlisted_names {
            UnlistedNames::None => None,
            UnlistedNames::Unknown => Some(Cover::Exact),
            UnlistedNames::Remembered(names) => Cover::of(names, domain),
        };
        self.cover(domain).max(unlisted)
    }
}

/// How much to read of a certificate whose ARN is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Summary,
    Full,
}

/// What a plan does to ACM's certificates, for lookups that take it as applied.
#[derive(Clone, Debug, Default)]
pub struct CertificateChanges {
    pub removed: HashSet<String>,
    pub added: Vec<Certificate>,
}

pub fn now() -> i64 {
    let since_1970 = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    i64::try_from(since_1970.as_millis()).unwrap_or(i64::MAX)
}

/// A certificate for each of some domains.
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

/// The ARNs in the order of their domains, without repeats.
pub type CertificateResult = Result<Vec<String>, CertificateError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CertificateError {
    NotCovered {
        domain: String,
        /// A sentence on each of the certificates that come closest.
        closest: Vec<String>,
    },
    Failed(AwsError),
}
