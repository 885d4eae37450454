//! One attempt at a call, with its time limit and its metric.

use std::error::Error;
use std::pin::Pin;
use std::time::Duration;

use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};

use super::action::Action;
use super::errors::classify;
use crate::aws::rate_limit::budget::{Budget, Priority};
use crate::metrics::Metrics;
use crate::resources::AwsError;

/// Short enough that a call on a dead connection can be made again within the API server's 10 s.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

/// `Ok(None)` is AWS saying that something named in the call does not exist. The SDK's futures are huge, so
/// `call` comes boxed: every future that awaits this one would otherwise hold room for it.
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

/// The same, paid for from `budget`.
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

/// Counts on drop, so that a call that everyone stopped waiting for is counted too.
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
