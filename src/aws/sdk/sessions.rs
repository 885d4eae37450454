//! The credentials for one AWS account: either arnhook's own, or those of a role that arnhook assumes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_runtime::static_stability::StaticStabilityCache;
use tokio::sync::Mutex;

use super::action::Action;
use super::attempt::attempt_within_budget;
use super::credentials::CredentialSource;
use super::endpoints;
use super::whole_xml::WholeXml;
use crate::aws::rate_limit::budget::{Budget, Priority};
use crate::metrics::Metrics;
use crate::resources::{AwsError, Role};

const ASSUME_ROLE: Action = Action::new("sts:AssumeRole", &[]);
const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(120);
const SESSION_NAME: &str = "arnhook";

/// The AWS SDK configuration with one set of credentials.
pub struct Session {
    pub config: SdkConfig,
    renew_at: Option<SystemTime>,
}

pub struct Sessions {
    pub metrics: Arc<Metrics>,
    pub credentials: CredentialSource,
    role: Option<Role>,
    budget: Arc<Budget>,
    state: Mutex<State>,
}

struct State {
    config: SdkConfig,
    current: Option<Arc<Session>>,
}

impl Sessions {
    pub fn new(
        config: SdkConfig,
        credentials: CredentialSource,
        role: Option<Role>,
        budget: Arc<Budget>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            metrics,
            credentials,
            role,
            budget,
            state: Mutex::new(State {
                config,
                current: None,
            }),
        }
    }

    /// Whether an AWS session has been set up. Returns `false` while a role is still being assumed.
    pub fn has_session(&self) -> bool {
        self.state
            .try_lock()
            .is_ok_and(|state| state.current.is_some())
    }

    pub async fn current(&self) -> Result<Arc<Session>, AwsError> {
        let State { config, current } = &mut *self.state.lock().await;
        let is_valid =
            |session: &&Arc<Session>| session.renew_at.is_none_or(|at| SystemTime::now() < at);
        if let Some(session) = current.as_ref().filter(is_valid) {
            return Ok(session.clone());
        }
        let mut config = config.clone();
        let mut renew_at = None;
        if let Some(role) = &self.role {
            let credentials = self.assume(role, &config).await?;
            renew_at = credentials
                .expiry()
                .and_then(|expiry| expiry.checked_sub(RENEW_BEFORE_EXPIRY));
            config = config
                .into_builder()
                .credentials_provider(SharedCredentialsProvider::new(credentials))
                .build();
        }
        Ok(current
            .insert(Arc::new(Session { config, renew_at }))
            .clone())
    }

    /// Discards the cached credentials. The SDK would keep using credentials that AWS rejects until they expire.
    pub async fn discard(&self) {
        let mut state = self.state.lock().await;
        // Use a new credentials cache of the SDK's default type, which keeps old credentials if a refresh fails.
        let config = state
            .config
            .to_builder()
            .identity_cache(StaticStabilityCache::builder().build())
            .build();
        *state = State {
            config,
            current: None,
        };
    }

    async fn assume(&self, role: &Role, own: &SdkConfig) -> Result<Credentials, AwsError> {
        let send = || {
            let sts = aws_sdk_sts::Client::new(&endpoints::for_service(own, "STS"));
            let call = sts
                .assume_role()
                .role_arn(role.arn())
                .role_session_name(SESSION_NAME)
                .set_external_id(role.external_id().map(str::to_owned));
            call.customize().interceptor(WholeXml).send()
        };
        let output = match attempt_within_budget(
            &self.budget,
            Priority::Admission,
            &self.metrics,
            ASSUME_ROLE,
            send,
        )
        .await
        {
            Err(AwsError::Forbidden { .. }) => {
                let has_external_id = role.external_id().is_some();
                return Err(AwsError::RoleRefused {
                    role: role.arn().to_owned(),
                    has_external_id,
                });
            }
            answer => answer?,
        };
        let given = output
            .and_then(|output| output.credentials)
            .ok_or(ASSUME_ROLE.garbled())?;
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
