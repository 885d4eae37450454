//! The ways in which a lookup ends without a group.

use std::fmt;

use super::{Group, GroupArn};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Absence {
    NoSuchName {
        near: Vec<String>,
    },
    NoTagMatch {
        /// The wanted `key=value` pairs that no group carries.
        unmatched: Vec<String>,
        /// The groups that carry the most of the wanted tags.
        closest: Vec<Group>,
        /// Why the tagging API could not be asked, if so. A retagged group may then have been missed.
        without_hints: Option<Failure>,
    },
    Ambiguous(Vec<Group>),
    /// It is not the one group that the policy lets us read.
    OutOfBounds,
    Failed(Failure),
}

/// Why AWS could not tell us.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("AWS refused {action}")]
    Forbidden { action: &'static str },
    #[error("AWS refused sts:AssumeRole on {role}")]
    RoleRefused { role: String, has_external_id: bool },
    #[error("AWS did not accept arnhook's credentials ({0})")]
    BadCredentials(String),
    #[error("arnhook could not get AWS credentials ({0})")]
    NoCredentials(String),
    #[error("AWS throttled {action}")]
    Throttled { action: &'static str },
    #[error("the call to {action} failed ({cause})")]
    Fault { action: &'static str, cause: String },
    #[error("AWS was too slow: the lookup did not finish in time")]
    TooSlow,
    #[error("arnhook's own budget of AWS calls (the chart's value aws.rate) does not cover this lookup in time")]
    Overloaded,
}

/// Where we looked, and as whom.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub region: String,
    /// `None` if STS could not be asked.
    pub account: Option<String>,
    /// The ARN of the identity that made the refused call.
    pub identity: Option<String>,
}

impl Place {
    pub fn of(arn: &GroupArn) -> Self {
        Self { region: arn.region().to_owned(), account: Some(arn.account().to_owned()), identity: None }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.account {
            Some(account) => write!(f, "account {account}, region {}", self.region),
            None => write!(f, "the account of arnhook's credentials, region {}", self.region),
        }
    }
}
