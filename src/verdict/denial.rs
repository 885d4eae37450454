//! The denial of an admission request: its machine-readable cause, its HTTP status code and its message.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::resources::{AwsError, AwsLocation};
use crate::text::constant_regex;

/// Matches the phrases that make Flux, with `force` on, delete an object when they appear in an update's error.
static WORDS_THAT_DELETE: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r"(?i)is\s+immutable|immutable\s+field"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Invalid,
    Unusable,
    NotFound,
    Ambiguous,
    Occupied,
    Retarget,
    Migration,
    Rebinding,
    Policy,
    AwsRefused,
    AwsUnavailable,
    /// A CLI command could not check the object, for example because it ran offline. The webhook server never
    /// uses this.
    Unchecked,
}

impl Cause {
    /// Returns the name of the denial's cause, as metrics, logs, JSON output and `doctor` use it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Unusable => "unusable",
            Self::NotFound => "not_found",
            Self::Ambiguous => "ambiguous",
            Self::Occupied => "occupied",
            Self::Retarget => "retarget",
            Self::Migration => "migration",
            Self::Rebinding => "rebinding",
            Self::Policy => "policy",
            Self::AwsRefused => "aws_refused",
            Self::AwsUnavailable => "aws_unavailable",
            Self::Unchecked => "unchecked",
        }
    }
}

/// A machine-readable detail of a denial. The API server passes each detail to the client in `status.details.causes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Cause,
    Account,
    Region,
    AwsError,
    TaggingError,
}

impl Detail {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Cause => "arnhook.dev/cause",
            Self::Account => "arnhook.dev/account",
            Self::Region => "arnhook.dev/region",
            Self::AwsError => "arnhook.dev/aws-error",
            Self::TaggingError => "arnhook.dev/tagging-error",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    cause: Cause,
    message: String,
    details: Vec<(Detail, String)>,
}

impl Denial {
    pub fn new(cause: Cause, message: String) -> Self {
        Self {
            cause,
            message: defuse(message),
            details: vec![(Detail::Cause, cause.as_str().to_owned())],
        }
    }

    /// Returns the denial for a failed AWS call. `asked` describes what arnhook tried to look up.
    pub fn aws(asked: &str, location: &AwsLocation, failure: &AwsError) -> Self {
        let cause = match failure {
            AwsError::Forbidden { .. }
            | AwsError::RoleRefused { .. }
            | AwsError::BadCredentials(_) => Cause::AwsRefused,
            _ => Cause::AwsUnavailable,
        };
        let message = format!(
            "could not look up {asked} in {location}: {failure}. {}",
            advice(failure, location)
        );
        Self::new(cause, message)
            .looked_in(location)
            .with(Detail::AwsError, Some(failure.class().as_str()))
    }

    /// Starts the message with "`field` is immutable", which makes Flux with `force` delete and recreate the object.
    /// No other code can put that phrase into a denial.
    pub fn inviting_deletion(self, field: &str) -> Self {
        Self {
            message: format!("{field} is immutable: {}", self.message),
            ..self
        }
    }

    pub fn add_sentence(&mut self, sentence: String) {
        self.message.extend([" ", &defuse(sentence)]);
    }

    pub fn looked_in(self, location: &AwsLocation) -> Self {
        self.with(Detail::Account, location.account.as_deref())
            .with(Detail::Region, Some(&location.region))
    }

    pub fn with(mut self, detail: Detail, value: Option<&str>) -> Self {
        self.details
            .extend(value.map(|value| (detail, defuse(value.to_owned()))));
        self
    }

    /// Returns the denial's HTTP status code. It is never 409 or 422, which make some tools delete the object, and
    /// never 404 or 429, which clients misinterpret.
    pub fn code(&self) -> u16 {
        match self.cause {
            Cause::Policy | Cause::AwsRefused => 403,
            Cause::Rebinding | Cause::AwsUnavailable => 503,
            _ => 400,
        }
    }

    /// Whether the request was denied because an AWS call failed, so that nothing is known to be wrong with the object.
    pub fn is_about_aws(&self) -> bool {
        matches!(self.cause, Cause::AwsRefused | Cause::AwsUnavailable)
    }

    pub fn cause(&self) -> Cause {
        self.cause
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn details(&self) -> &[(Detail, String)] {
        &self.details
    }
}

fn advice(failure: &AwsError, location: &AwsLocation) -> String {
    let identity = location
        .identity
        .as_deref()
        .unwrap_or("arnhook's identity (STS did not say which it is)");
    match failure {
        AwsError::Forbidden { action } => {
            format!("Allow {action} on Resource \"*\" in the IAM policy of {identity}.")
        }
        AwsError::RoleRefused {
            role,
            has_external_id,
        } => format!(
            "The trust policy of {role} must allow the principal {identity}, whose own policy must allow \
             sts:AssumeRole on that role. If the principal's role has a path, add the path to that ARN, because STS omits it. With \
             Pod Identity, both policies must allow sts:TagSession too. {}",
            if *has_external_id {
                "Check too that spec.assumeRoleExternalId is the one that the trust policy asks for."
            } else {
                "If the trust policy asks for an external ID, set spec.assumeRoleExternalId."
            }
        ),
        AwsError::BadCredentials(_) | AwsError::NoCredentials(_) if location.is_users => {
            "Log in to AWS, or give --profile.".to_owned()
        }
        AwsError::BadCredentials(_) => {
            format!(
                "Renew the credentials of {identity}. With IRSA, check that its role trusts arnhook's ServiceAccount."
            )
        }
        AwsError::NoCredentials(_) => {
            "Check arnhook's IRSA role and its route to STS, its Pod Identity association and agent, or its AWS profile. A retry is safe."
                .to_owned()
        }
        _ => "Nothing was changed, and a retry is safe.".to_owned(),
    }
}

/// Escapes the spaces in phrases like "is immutable", which make Flux delete an object. Text from a user or from AWS
/// can bring such a phrase into a message.
fn defuse(mut message: String) -> String {
    // Repeat, because escaping one phrase can leave another, as in "is immutable field". The loop ends because each
    // pass removes whitespace.
    while let Some(found) = WORDS_THAT_DELETE.find(message.as_bytes()) {
        let range = found.range();
        let joined = message[range.clone()]
            .split_whitespace()
            .collect::<Vec<_>>()
            .join("\\x20");
        message.replace_range(range, &joined);
    }
    message
}
