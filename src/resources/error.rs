//! The errors of a lookup in AWS, and the kind of fix that each needs.

/// The reason why a lookup got no answer from AWS.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AwsError {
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
    /// AWS did not find the resource that the call was about. This is an error, so that the resource is not mistaken
    /// for one without tags or targets.
    #[error(
        "{action} answered \"not found\", which can happen just after a resource is created or deleted"
    )]
    NotFound { action: &'static str },
    #[error("AWS was too slow: the lookup did not finish in time")]
    TooSlow,
    #[error(
        "arnhook's own budget of AWS calls (the chart's value aws.rate) does not cover this lookup in time"
    )]
    Overloaded,
    /// `arnhook check` has no answer, because it must not call AWS or a Terraform plan lacks the value.
    #[error("{0}")]
    Unchecked(String),
}

/// The kind of fix that an [`AwsError`] needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    Permission,
    Credentials,
    Availability,
}

impl ErrorClass {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Permission => "permission",
            Self::Credentials => "credentials",
            Self::Availability => "availability",
        }
    }
}

impl AwsError {
    pub fn class(&self) -> ErrorClass {
        match self {
            Self::Forbidden { .. } | Self::RoleRefused { .. } => ErrorClass::Permission,
            Self::BadCredentials(_) | Self::NoCredentials(_) => ErrorClass::Credentials,
            Self::Throttled { .. }
            | Self::Fault { .. }
            | Self::NotFound { .. }
            | Self::TooSlow
            | Self::Overloaded
            | Self::Unchecked(_) => ErrorClass::Availability,
        }
    }
}
