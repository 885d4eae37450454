//! Fetches arnhook's own AWS credentials. That can take far longer than an AWS call: a credential helper may be
//! prompting for an MFA code, or the Pod Identity agent may be unreachable.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials, SharedCredentialsProvider, future};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use crate::resources::AwsError;
use crate::text::root_cause;

const LONGEST_FETCH: Duration = Duration::from_secs(120);

/// A credentials provider that runs one fetch at a time. A fetch continues even if the call that began it times out.
#[derive(Clone, Debug)]
pub struct CredentialSource {
    chain: Option<SharedCredentialsProvider>,
    fetch: Arc<Mutex<Option<JoinHandle<provider::Result>>>>,
    is_fetching: Arc<AtomicBool>,
    first_failure: Arc<OnceLock<String>>,
}

impl CredentialSource {
    pub fn new(chain: Option<SharedCredentialsProvider>) -> Self {
        Self {
            chain,
            fetch: Arc::default(),
            is_fetching: Arc::default(),
            first_failure: Arc::default(),
        }
    }

    /// Returns an error while credentials are still being fetched, so that a timeout is not blamed on AWS.
    pub fn delay(&self) -> Option<AwsError> {
        let cause =
            || AwsError::NoCredentials("the credential provider has not answered".to_owned());
        self.is_fetching.load(Ordering::Relaxed).then(cause)
    }

    async fn fetch(self) -> provider::Result {
        let chain = self
            .chain
            .ok_or_else(CredentialsError::not_loaded_no_source)?;
        self.is_fetching.store(true, Ordering::Relaxed);
        let fetched = tokio::time::timeout(LONGEST_FETCH, chain.provide_credentials()).await;
        self.is_fetching.store(false, Ordering::Relaxed);
        let fetched =
            fetched.map_err(|_elapsed| CredentialsError::provider_timed_out(LONGEST_FETCH))?;
        fetched.map_err(|error| {
            let cause = root_cause(&error);
            let first = self.first_failure.get_or_init(|| cause.clone());
            // The SDK reports a profile's error only once, and then "error already taken". Repeat the first error.
            if cause.contains("error already taken") {
                CredentialsError::invalid_configuration(first.clone())
            } else {
                error
            }
        })
    }
}

impl ProvideCredentials for CredentialSource {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let mut fetch = self.fetch.lock().await;
            let fetched = fetch
                .get_or_insert_with(|| tokio::spawn(self.clone().fetch()))
                .await;
            *fetch = None;
            fetched.map_err(CredentialsError::unhandled)?
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "this pod was given no AWS credentials, and cannot get them later: Pod Identity and IRSA inject credentials only \
     when a pod is created. Check that the Pod Identity association or the service account's role annotation exists, \
     then replace the pods with kubectl rollout restart"
)]
pub struct NotInjected;

/// Checks that the pod was given AWS credentials. It reads only environment variables, so startup never depends on AWS.
pub fn require_injected() -> Result<(), NotInjected> {
    const SOURCES: [&str; 5] = [
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_ACCESS_KEY_ID",
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
    ];
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    SOURCES.iter().any(is_set).then_some(()).ok_or(NotInjected)
}
