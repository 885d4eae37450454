//! A refusal: its fixed cause, its status code and its words.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::resources::{AwsError, AwsLocation};
use crate::text::constant_regex;

/// Flux with `force` deletes an object whose update fails with these words.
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
    /// Never from the server.
    Unchecked,
}

impl Cause {
    /// The word for metrics, logs, JSON output and `doctor`.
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

/// What a program may read from a denial. The API server passes each on in `status.details.causes`.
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

    /// `asked` could not be looked up.
    pub fn aws(asked: &str, scope: &AwsLocation, failure: &AwsError) -> Self {
        let cause = match failure {
            AwsError::Forbidden { .. }
            | AwsError::RoleRefused { .. }
            | AwsError::BadCredentials(_) => Cause::AwsRefused,
            _ => Cause::AwsUnavailable,
        };
        let message = format!(
            "could not look up {asked} in {scope}: {failure}. {}",
            advice(failure, scope)
        );
        Self::new(cause, message)
            .looked_in(scope)
            .with(Detail::AwsError, Some(failure.class().as_str()))
    }

    /// The only way for the words that delete to get into a message.
    pub fn inviting_deletion(self, field: &str) -> Self {
        Self {
            message: format!("{field} is immutable: {}", self.message),
            ..self
        }
    }

    pub fn add_sentence(&mut self, sentence: String) {
        self.message.extend([" ", &defuse(sentence)]);
    }

    pub fn looked_in(self, scope: &AwsLocation) -> Self {
        self.with(Detail::Account, scope.account.as_deref())
            .with(Detail::Region, Some(&scope.region))
    }

    pub fn with(mut self, detail: Detail, value: Option<&str>) -> Self {
        self.details
            .extend(value.map(|value| (detail, defuse(value.to_owned()))));
        self
    }

    /// Never 409 or 422, on which tools delete the object, nor 404 or 429, which clients misread.
    pub fn code(&self) -> u16 {
        match self.cause {
            Cause::Policy | Cause::AwsRefused => 403,
            Cause::Rebinding | Cause::AwsUnavailable => 503,
            _ => 400,
        }
    }

    /// Whether AWS could not tell us, so that nothing is known to be wrong with the object.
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

fn advice(failure: &AwsError, scope: &AwsLocation) -> String {
    let identity = scope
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
             sts:AssumeRole on that role. If the principal's role has a path, put it in, as STS leaves it out. With \
             Pod Identity, both policies must allow sts:TagSession too. {}",
            if *has_external_id {
                "Check too that spec.assumeRoleExternalId is the one that the trust policy asks for."
            } else {
                "If the trust policy asks for an external ID, set spec.assumeRoleExternalId."
            }
        ),
        AwsError::BadCredentials(_) | AwsError::NoCredentials(_) if scope.is_users => {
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

/// Breaks up the words that make Flux delete, wherever a user's or AWS's text brought them in.
fn defuse(mut message: String) -> String {
    // A replacement can only join words, so this ends; it loops for "is immutable field".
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
