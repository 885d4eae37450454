//! ACM certificates, and choosing among them. No I/O.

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
/// The tags that rule a certificate out whatever their values, each with the reason.
pub const MARKS: [(&str, &str); 2] = [
    (RETIRED, "it has the tag arnhook.dev/retired"),
    (
        "elbv2.k8s.aws/cluster",
        "the controller made it, and will delete it with its Ingress",
    ),
];

/// What ACM said about a certificate. Times are in milliseconds since 1970.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// Or, for one that a plan is yet to make, its address.
    pub arn: String,
    /// Its address, if it comes from a plan.
    pub planned: Option<Arc<str>>,
    /// ACM's `DomainName`, which a certificate has in common with its successors.
    pub first_name: String,
    /// In lower case.
    pub names: Vec<String>,
    pub unlisted_names: UnlistedNames,
    /// As ACM spells it, such as `ISSUED`.
    pub status: String,
    pub origin: Origin,
    pub key: Key,
    /// Why no load balancer can use it, whatever its status.
    pub unfit: Option<&'static str>,
    /// When it was created or imported. A renewal does not move this.
    pub made_at: i64,
    pub not_before: Option<i64>,
    pub not_after: Option<i64>,
    /// `None` until read: tags cost a call of their own.
    pub tags: Option<Arc<Tags>>,
    /// What the tagging API says of them, if it was asked. That can rule it out, but never makes it win.
    pub hinted_tags: Option<Arc<Tags>>,
    /// The reason of the one of [`MARKS`] that the tagging API says it has.
    pub mark: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Rsa,
    Rsa4096,
    Ec,
}

impl Key {
    /// ACM writes both `RSA_2048` and `RSA-2048`.
    pub fn of(algorithm: &str) -> Self {
        match algorithm.strip_prefix("RSA") {
            Some(size) if size.ends_with("4096") => Self::Rsa4096,
            Some(_) => Self::Rsa,
            None => Self::Ec,
        }
    }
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
    /// What a message calls it. No ARN is repeated from a plan.
    pub fn shown(&self) -> &str {
        self.planned.as_deref().unwrap_or(&self.arn)
    }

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

    /// Why it is not chosen for `listener`, though it may well work.
    pub fn exclusion(&self, listener: Listener, now: i64) -> Option<&'static str> {
        let has = |key: &str| {
            self.tags
                .as_ref()
                .is_some_and(|tags| tags.contains_key(key))
        };
        let tagged = || MARKS.iter().find(|(key, _)| has(key)).map(|(_, why)| *why);
        let too_large = (self.key == Key::Rsa4096 && listener == Listener::Tls)
            .then_some("its key is RSA 4096, which a Network Load Balancer refuses");
        self.fault(now).or(self.mark).or_else(tagged).or(too_large)
    }

    pub fn covers(&self, domain: &str) -> bool {
        covers(&self.names, domain)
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    Summary,
    Full,
}

/// All of an account's certificates, before any has been read.
#[derive(Debug)]
pub struct CertificateListing {
    pub certificates: Vec<Certificate>,
    /// Why their marks could not be read.
    pub marks_failure: Option<super::AwsError>,
}

/// Whether a certificate for `names`, in lower case, serves `domain`.
pub fn covers(names: &[String], domain: &str) -> bool {
    Cover::of(names, domain).is_some()
}

pub fn now() -> i64 {
    let since_1970 = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    i64::try_from(since_1970.as_millis()).unwrap_or(i64::MAX)
}
