//! Calls one AWS service in one account, with rate limiting and retries.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_config::SdkConfig;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use tokio::time::Instant;

use super::budget::{Budget, Priority};
use crate::aws::sdk::action::Action;
use crate::aws::sdk::attempt::attempt_within_budget;
use crate::aws::sdk::sessions::{Session, Sessions};
use crate::resources::AwsError;
use crate::sync::lock;

const MAX_ATTEMPTS: u32 = 3;

/// A rate-limited client for one AWS service. `C` is the SDK's client, which is created on the first call.
pub struct Service<C> {
    sessions: Arc<Sessions>,
    budget: Arc<Budget>,
    connect: fn(&SdkConfig) -> C,
    client: Mutex<Option<(Arc<Session>, C)>>,
    last_failure: Mutex<Option<(Instant, AwsError)>>,
}

impl<C: Clone> Service<C> {
    pub fn new(
        sessions: &Arc<Sessions>,
        budget: Arc<Budget>,
        connect: fn(&SdkConfig) -> C,
    ) -> Self {
        Self {
            sessions: sessions.clone(),
            budget,
            connect,
            client: Mutex::default(),
            last_failure: Mutex::default(),
        }
    }

    pub fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    /// Makes an AWS call, and retries transient failures. A throttling error is returned, so that the caller can batch
    /// more into its next call. Returns `Ok(None)` if a resource named in the call does not exist.
    pub async fn call<T, E, F>(
        &self,
        action: Action,
        priority: Priority,
        send: impl Fn(&C) -> F,
    ) -> Result<Option<T>, AwsError>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        let mut attempts = 0;
        loop {
            attempts += 1;
            // Get the client before taking a token, so that a role that cannot be assumed does not use up this
            // service's rate limit.
            let answer = match self.client().await {
                Ok(client) => {
                    attempt_within_budget(
                        &self.budget,
                        priority,
                        &self.sessions.metrics,
                        action,
                        || send(&client),
                    )
                    .await
                }
                Err(failure) => Err(failure),
            };
            let failure = match answer {
                Ok(output) => return Ok(output),
                Err(failure) => failure,
            };
            // The timeout came while fetching credentials, so nothing was sent and the attempt does not count. This
            // cannot loop forever, because the caller has its own timeout.
            if let (AwsError::TooSlow, Some(delay)) = (&failure, self.sessions.credentials.delay())
            {
                *lock(&self.last_failure) = Some((Instant::now(), delay));
                attempts -= 1;
                continue;
            }
            *lock(&self.last_failure) = Some((Instant::now(), failure.clone()));
            match failure {
                AwsError::BadCredentials(_) => self.sessions.discard().await,
                AwsError::Fault { .. } | AwsError::TooSlow | AwsError::NoCredentials(_) => {}
                _ => return Err(failure),
            }
            if attempts == MAX_ATTEMPTS {
                return Err(failure);
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(25..75) << attempts)).await;
        }
    }

    /// Makes an AWS call like [`Self::call`], but also retries while AWS throttles. The caller must apply a timeout.
    pub async fn call_patiently<T, E, F>(
        &self,
        action: Action,
        priority: Priority,
        send: impl Fn(&C) -> F,
    ) -> Result<Option<T>, AwsError>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        loop {
            match self.call(action, priority, &send).await {
                Err(AwsError::Throttled { .. }) => {}
                answer => return answer,
            }
        }
    }

    /// Runs `work` until `deadline`. On a timeout, the error names the cause: credentials, AWS or the rate limit.
    pub async fn within<T>(
        &self,
        deadline: Instant,
        priority: Priority,
        work: impl Future<Output = Result<T, AwsError>>,
    ) -> Result<T, AwsError> {
        let start = Instant::now();
        if self.budget.wait_for(1) > deadline.saturating_duration_since(start) {
            return Err(AwsError::Overloaded);
        }
        tokio::time::timeout_at(deadline, work)
            .await
            .unwrap_or_else(|_elapsed| {
                let recent = lock(&self.last_failure)
                    .clone()
                    .filter(|(at, _)| *at >= start);
                let cause = if self.budget.is_short(priority) {
                    AwsError::Overloaded
                } else {
                    AwsError::TooSlow
                };
                let failure = self
                    .sessions
                    .credentials
                    .delay()
                    .or(recent.map(|(_, failure)| failure));
                Err(failure.unwrap_or(cause))
            })
    }

    async fn client(&self) -> Result<C, AwsError> {
        let session = self.sessions.current().await?;
        let mut client = lock(&self.client);
        client.take_if(|(made_for, _)| !Arc::ptr_eq(made_for, &session));
        let (_, client) =
            client.get_or_insert_with(|| (session.clone(), (self.connect)(&session.config)));
        Ok(client.clone())
    }
}
