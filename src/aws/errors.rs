//! One attempt at a call: its time limit, its metric, and what its failure means.

use std::error::Error;
use std::time::Duration;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sts::config::interceptors::AfterDeserializationInterceptorContextRef;
use aws_sdk_sts::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_sts::error::{BoxError, ErrorMetadata, ProvideErrorMetadata, SdkError};

use crate::metrics::Metrics;
use crate::target_group::Failure;
use crate::text::{root_cause, shorten};

/// Short enough that a call on a dead connection can be made again within the API server's 10 s.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_CAUSE_CHARS: usize = 160;

/// Every call that arnhook makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    DescribeTargetGroups,
    DescribeTags,
    DescribeTargetHealth,
    /// Only `prefill` makes this one.
    RegisterTargets,
    GetResources,
    AssumeRole,
    GetCallerIdentity,
}

impl Action {
    pub fn iam_name(self) -> &'static str {
        match self {
            Self::DescribeTargetGroups => "elasticloadbalancing:DescribeTargetGroups",
            Self::DescribeTags => "elasticloadbalancing:DescribeTags",
            Self::DescribeTargetHealth => "elasticloadbalancing:DescribeTargetHealth",
            Self::RegisterTargets => "elasticloadbalancing:RegisterTargets",
            Self::GetResources => "tag:GetResources",
            Self::AssumeRole => "sts:AssumeRole",
            Self::GetCallerIdentity => "sts:GetCallerIdentity",
        }
    }

    pub fn fault(self, cause: &str) -> Failure {
        Failure::Fault { action: self.iam_name(), cause: shorten(cause, MAX_CAUSE_CHARS) }
    }

    pub fn garbled(self) -> Failure {
        self.fault("the answer was cut off or garbled")
    }
}

/// `Ok(None)` is AWS saying that a group named in the call does not exist.
pub async fn attempt<T, E>(
    metrics: &Metrics,
    action: Action,
    call: impl Future<Output = Result<T, SdkError<E>>>,
) -> Result<Option<T>, Failure>
where
    E: ProvideErrorMetadata + Error + 'static,
{
    let mut count = Count { metrics, action, result: "abandoned" };
    let answer = match tokio::time::timeout(ATTEMPT_TIMEOUT, Box::pin(call)).await {
        Ok(Ok(output)) => Ok(Some(output)),
        Ok(Err(error)) if error.code() == Some("TargetGroupNotFound") => Ok(None),
        // A made-up ARN that fits our pattern but not AWS's.
        Ok(Err(error)) if action == Action::DescribeTags && error.code() == Some("ValidationError") => Ok(None),
        Ok(Err(error)) => Err(classify(action, &error)),
        Err(_elapsed) => Err(Failure::TooSlow),
    };
    count.result = match &answer {
        Ok(Some(_)) => "ok",
        Ok(None) => "not_found",
        Err(Failure::Throttled { .. }) => "throttled",
        Err(Failure::TooSlow) => "timeout",
        Err(Failure::Fault { .. }) => "error",
        Err(_) => "refused",
    };
    answer
}

/// Counts on drop, so that a call that everyone stopped waiting for is counted too.
struct Count<'a> {
    metrics: &'a Metrics,
    action: Action,
    result: &'static str,
}

impl Drop for Count<'_> {
    fn drop(&mut self) {
        let name = self.action.iam_name();
        self.metrics.aws_call(name.rsplit(':').next().unwrap_or(name), self.result);
    }
}

/// Only AWS's error code is passed on. Its messages can repeat what was sent, an external ID included.
fn classify<E: ProvideErrorMetadata + Error + 'static>(action: Action, error: &SdkError<E>) -> Failure {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    if causes.any(<dyn Error>::is::<CredentialsError>) {
        // With IRSA, what is left of the chain may hold STS's own answer.
        return match causes.find_map(|cause| cause.downcast_ref::<ErrorMetadata>()?.code()) {
            Some(code @ ("AccessDenied" | "InvalidIdentityToken" | "ExpiredTokenException")) => {
                Failure::BadCredentials(format!("{code} on sts:AssumeRoleWithWebIdentity"))
            }
            Some(code) => Failure::NoCredentials(code.escape_debug().to_string()),
            None => Failure::NoCredentials(shorten(&root_cause(error), MAX_CAUSE_CHARS)),
        };
    }
    match (error.code(), error.raw_response().map(|response| response.status().as_u16())) {
        (Some("Throttling" | "ThrottlingException" | "ThrottledException" | "RequestLimitExceeded"), _)
        | (_, Some(429)) => Failure::Throttled { action: action.iam_name() },
        (Some("AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation"), _) => {
            Failure::Forbidden { action: action.iam_name() }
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
        ) => Failure::BadCredentials(code.to_owned()),
        (Some(code), Some(status)) => action.fault(&format!("HTTP {status}, {}", code.escape_debug())),
        (_, Some(200)) => action.garbled(),
        (_, Some(status)) => action.fault(&format!("HTTP {status}")),
        (_, None) => action.fault(&root_cause(error)),
    }
}

/// Fails an answer whose XML stops early. The SDK would return the part that it got as if it were all.
#[derive(Debug)]
pub struct WholeXml;

impl Intercept for WholeXml {
    fn name(&self) -> &'static str {
        "WholeXml"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _components: &RuntimeComponents,
        _config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response();
        let is_whole = response.body().bytes().is_some_and(|body| body.trim_ascii_end().ends_with(b"Response>"));
        if response.status().is_success() && !is_whole { Err("cut-off XML".into()) } else { Ok(()) }
    }
}
