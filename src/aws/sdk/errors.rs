//! Converts errors of the AWS SDK into arnhook's own error type.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sts::error::{ErrorMetadata, ProvideErrorMetadata, SdkError};

use super::action::Action;
use crate::resources::AwsError;
use crate::text::{root_cause, shorten};

/// The length limit for a credentials error.
/// It is high because the SDK lists every credential source that it tried, and the cause can be in the last.
const MAX_CHAIN_CHARS: usize = 2000;
const UNREADABLE_LOGIN: &str = "sessions from \"aws login\" are not supported; first run: \
     eval \"$(aws configure export-credentials --format env)\"";

/// Converts an SDK error to an [`AwsError`]. It keeps AWS's error code but not its message, because the message can
/// repeat request parameters such as an external ID.
pub fn classify<E: ProvideErrorMetadata + Error + 'static>(
    action: Action,
    error: &SdkError<E>,
) -> AwsError {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    if causes.any(<dyn Error>::is::<CredentialsError>) {
        // With IRSA, credentials come from STS, so look for an STS error code among the error's deeper causes.
        return match causes.find_map(|cause| cause.downcast_ref::<ErrorMetadata>()?.code()) {
            Some(code @ ("AccessDenied" | "InvalidIdentityToken" | "ExpiredTokenException")) => {
                AwsError::BadCredentials(format!("{code} on sts:AssumeRoleWithWebIdentity"))
            }
            Some(code) => AwsError::NoCredentials(code.escape_debug().to_string()),
            None if root_cause(error).contains("credentials-login") => {
                AwsError::NoCredentials(UNREADABLE_LOGIN.to_owned())
            }
            None => AwsError::NoCredentials(shorten(&root_cause(error), MAX_CHAIN_CHARS)),
        };
    }
    match (
        error.code(),
        error
            .raw_response()
            .map(|response| response.status().as_u16()),
    ) {
        (
            Some(
                "Throttling"
                | "ThrottlingException"
                | "ThrottledException"
                | "RequestLimitExceeded",
            ),
            _,
        )
        | (_, Some(429)) => AwsError::Throttled {
            action: action.iam_name,
        },
        (Some("AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation"), _) => {
            AwsError::Forbidden {
                action: action.iam_name,
            }
        }
        (
            Some(
                code @ ("ExpiredToken"
                | "ExpiredTokenException"
                | "InvalidClientTokenId"
                | "UnrecognizedClientException"
                | "SignatureDoesNotMatch"
                | "InvalidSignatureException"
                | "RequestExpired"),
            ),
            _,
        ) => AwsError::BadCredentials(code.to_owned()),
        (Some(code), Some(status)) => {
            action.fault(&format!("HTTP {status}, {}", code.escape_debug()))
        }
        (_, Some(200)) => action.garbled(),
        (_, Some(status)) => action.fault(&format!("HTTP {status}")),
        (_, None) => action.fault(&root_cause(error)),
    }
}
