//! Calling one account: its credentials, its budget, and trying again.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_config::identity::IdentityCache;
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_elasticloadbalancingv2 as elbv2;
use aws_sdk_resourcegroupstagging as tagging;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use tokio::time::Instant;

use super::budget::{Budget, Budgets, Priority};
use super::errors::{Action, WholeXml, attempt};
use crate::metrics::Metrics;
use crate::sync::lock;
use crate::target_group::{Failure, Role};

const MAX_ATTEMPTS: u32 = 3;
const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(120);
const SESSION_NAME: &str = "arnhook";

/// SDK clients with one set of credentials.
pub struct Session {
    pub elbv2: elbv2::Client,
    pub tagging: tagging::Client,
    renew_at: Option<SystemTime>,
}

pub struct Account {
    budgets: Arc<Budgets>,
    config: SdkConfig,
    role: Option<Role>,
    metrics: Arc<Metrics>,
    session: tokio::sync::Mutex<Option<Arc<Session>>>,
    last_failure: Mutex<Option<(Instant, Failure)>>,
}

impl Account {
    pub fn new(config: SdkConfig, role: Option<Role>, budgets: Arc<Budgets>, metrics: Arc<Metrics>) -> Self {
        Self { budgets, config, role, metrics, session: tokio::sync::Mutex::default(), last_failure: Mutex::default() }
    }

    /// ELBv2's.
    pub fn budget(&self) -> &Budget {
        &self.budgets.elbv2
    }

    /// Makes a call, trying again after a fault. Throttling is returned, so that the caller can
    /// put more into its next call. `Ok(None)` means that a group named in the call does not exist.
    pub async fn call<T, E, F>(
        &self,
        action: Action,
        priority: Priority,
        send: impl Fn(&Session) -> F,
    ) -> Result<Option<T>, Failure>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        let is_hint = action == Action::GetResources;
        let budget = if is_hint { &self.budgets.tagging } else { &self.budgets.elbv2 };
        let mut attempts = 0;
        loop {
            budget.spend(priority).await;
            attempts += 1;
            let answer = match self.session().await {
                Ok(session) => attempt(&self.metrics, action, send(&session)).await,
                Err(failure) => Err(failure),
            };
            let failure = match answer {
                Ok(output) => return Ok(output),
                Err(failure) => failure,
            };
            // No lookup waits for a hint, so a hint that fails is never why one ran out of time.
            if !is_hint {
                *lock(&self.last_failure) = Some((Instant::now(), failure.clone()));
            }
            match failure {
                Failure::Throttled { .. } => {
                    budget.note_throttled();
                    return Err(failure);
                }
                // The SDK would go on using them until the time at which it thinks they expire.
                Failure::BadCredentials(_) => *self.session.lock().await = None,
                Failure::Fault { .. } | Failure::TooSlow | Failure::NoCredentials(_) => {}
                _ => return Err(failure),
            }
            if attempts == MAX_ATTEMPTS {
                return Err(failure);
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(25..75) << attempts)).await;
        }
    }

    /// Like [`Self::call`], but waits out throttling. Whoever awaits it must set a time limit.
    pub async fn call_patiently<T, E, F>(
        &self,
        action: Action,
        priority: Priority,
        send: impl Fn(&Session) -> F,
    ) -> Result<Option<T>, Failure>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        loop {
            match self.call(action, priority, &send).await {
                Err(Failure::Throttled { .. }) => {}
                answer => return answer,
            }
        }
    }

    /// Runs `work` until `deadline`. If time runs out, the failure says what held it up.
    pub async fn within<T>(
        &self,
        deadline: Instant,
        priority: Priority,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let start = Instant::now();
        if self.budget().wait_for(1) > deadline.saturating_duration_since(start) {
            return Err(Failure::Overloaded);
        }
        tokio::time::timeout_at(deadline, work).await.unwrap_or_else(|_elapsed| {
            let recent = lock(&self.last_failure).clone().filter(|(at, _)| *at >= start);
            let cause = if self.budget().is_short(priority) { Failure::Overloaded } else { Failure::TooSlow };
            Err(recent.map_or(cause, |(_, failure)| failure))
        })
    }

    async fn session(&self) -> Result<Arc<Session>, Failure> {
        let mut current = self.session.lock().await;
        let is_valid = |session: &&Arc<Session>| session.renew_at.is_none_or(|at| SystemTime::now() < at);
        if let Some(session) = current.as_ref().filter(is_valid) {
            return Ok(session.clone());
        }
        // A new cache, so that a new session asks the credential chain again.
        let mut config = self.config.to_builder().identity_cache(IdentityCache::lazy().build()).build();
        let mut renew_at = None;
        if let Some(role) = &self.role {
            let credentials = self.assume(role, &config).await?;
            renew_at = credentials.expiry().and_then(|expiry| expiry.checked_sub(RENEW_BEFORE_EXPIRY));
            config = config.into_builder().credentials_provider(SharedCredentialsProvider::new(credentials)).build();
        }
        let elbv2 = elbv2::Client::from_conf(elbv2::config::Builder::from(&config).interceptor(WholeXml).build());
        let session = Session { elbv2, tagging: tagging::Client::new(&config), renew_at };
        Ok(current.insert(Arc::new(session)).clone())
    }

    async fn assume(&self, role: &Role, own: &SdkConfig) -> Result<Credentials, Failure> {
        let call = aws_sdk_sts::Client::new(own)
            .assume_role()
            .role_arn(role.arn())
            .role_session_name(SESSION_NAME)
            .set_external_id(role.external_id().map(str::to_owned));
        let output =
            match attempt(&self.metrics, Action::AssumeRole, call.customize().interceptor(WholeXml).send()).await {
                Err(Failure::Forbidden { .. }) => {
                    let has_external_id = role.external_id().is_some();
                    return Err(Failure::RoleRefused { role: role.arn().to_owned(), has_external_id });
                }
                answer => answer?,
            };
        let given = output.and_then(|output| output.credentials).ok_or(Action::AssumeRole.garbled())?;
        let expiry = SystemTime::try_from(given.expiration).ok();
        Ok(Credentials::new(
            given.access_key_id,
            given.secret_access_key,
            Some(given.session_token),
            expiry,
            SESSION_NAME,
        ))
    }
}
