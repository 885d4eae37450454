//! Makes one attempt at an AWS call, with a timeout, and counts the result in a metric.

use std::error::Error;
use std::pin::Pin;
use std::time::Duration;

use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};

use super::action::Action;
use super::errors::classify;
use crate::aws::rate_limit::budget::{Budget, Priority};
use crate::metrics::Metrics;
use crate::resources::AwsError;

/// The timeout of one attempt at an AWS call.
/// It leaves time to retry a call on a dead connection within the API server's 10 s webhook timeout.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

/// Makes one attempt at an AWS call. Returns `Ok(None)` if a resource named in the call does not exist.
/// `call` is boxed because the SDK's futures are huge, and would enlarge every future that awaits this function.
pub async fn attempt<T, E>(
    metrics: &Metrics,
    action: Action,
    call: Pin<Box<impl Future<Output = Result<T, SdkError<E>>>>>,
) -> Result<Option<T>, AwsError>
where
    E: ProvideErrorMetadata + Error + 'static,
{
    let mut count = Count {
        metrics,
        action,
        result: "abandoned",
    };
    let answer = match tokio::time::timeout(ATTEMPT_TIMEOUT, call).await {
        Ok(Ok(output)) => Ok(Some(output)),
        Ok(Err(error))
            if error
                .code()
                .is_some_and(|code| action.not_found.contains(&code)) =>
        {
            Ok(None)
        }
        Ok(Err(error)) => Err(classify(action, &error)),
        Err(_elapsed) => Err(AwsError::TooSlow),
    };
    count.result = match &answer {
        Ok(Some(_)) => "ok",
        Ok(None) => "not_found",
        Err(AwsError::Throttled { .. }) => "throttled",
        Err(AwsError::TooSlow) => "timeout",
        Err(AwsError::Fault { .. }) => "error",
        Err(_) => "refused",
    };
    answer
}

/// Waits until the rate limiter `budget` allows a call, and then makes one attempt at the AWS call.
pub async fn attempt_within_budget<T, E, F>(
    budget: &Budget,
    priority: Priority,
    metrics: &Metrics,
    action: Action,
    send: impl FnOnce() -> F,
) -> Result<Option<T>, AwsError>
where
    E: ProvideErrorMetadata + Error + 'static,
    F: Future<Output = Result<T, SdkError<E>>>,
{
    budget.spend(priority).await;
    let answer = attempt(metrics, action, Box::pin(send())).await;
    if let Err(AwsError::Throttled { .. }) = answer {
        budget.note_throttled();
    }
    answer
}

/// Counts an AWS call in the metrics when dropped, so that cancelled calls are counted too.
struct Count<'a> {
    metrics: &'a Metrics,
    action: Action,
    result: &'static str,
}

impl Drop for Count<'_> {
    fn drop(&mut self) {
        let name = self.action.iam_name;
        self.metrics
            .aws_call(name.rsplit(':').next().unwrap_or(name), self.result);
    }
}
