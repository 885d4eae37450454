//! All code that calls AWS. No AWS SDK type is used outside this module.

mod account;
mod lookups;
mod rate_limit;
mod sdk;

use std::collections::HashMap;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_credential_types::provider::SharedCredentialsProvider;
use lru::LruCache;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

pub use account::Account;
pub use lookups::target_groups::{BindingQuery, Search, TargetGroups};
pub use rate_limit::asker::{Admission, Asker};
pub use rate_limit::budget::RateLimit;
pub use sdk::access::{Access, BadProfile};
pub use sdk::credentials::{NotInjected, require_injected};

use self::account::Shared;
use self::rate_limit::listing_turns::ListingTurns;
use self::sdk::credentials::CredentialSource;
use self::sdk::identity::Identity;
use self::sdk::sessions::Sessions;
use self::sdk::{http, identity};
use crate::metrics::Metrics;
use crate::resources::{AwsError, AwsLocation, ErrorClass, Role};
use crate::sync::lock;

const MAX_ROLES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(127);
/// How many lookups may run at once through IAM roles that have no cached clients. Each takes tens of kilobytes.
const MAX_NEW_ROLES: usize = 512;
/// How long to wait for STS to identify arnhook, so that a denial message can name the AWS account.
const IDENTITY_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("no AWS region is set: give --region, or set AWS_REGION (the chart's value aws.region)")]
pub struct NoRegion;

pub struct Aws {
    config: SdkConfig,
    credentials: CredentialSource,
    region: String,
    rate_limit: RateLimit,
    metrics: Arc<Metrics>,
    identity: Identity,
    own: Arc<Account>,
    own_shared: Arc<Shared>,
    /// The clients of each IAM role that the watcher, a running lookup or the `recent_roles` cache still uses.
    by_role: Mutex<HashMap<Role, Weak<Account>>>,
    recent_roles: Mutex<LruCache<Role, Arc<Account>>>,
    /// Limits concurrent target group listings through assumed roles. arnhook's own identity has a separate limit.
    role_turns: Arc<ListingTurns>,
    role_lookups: Semaphore,
    /// The rate limiters and tag cache of each AWS account, by account ID.
    shared: Mutex<HashMap<String, Weak<Shared>>>,
}

impl Aws {
    /// Loads the AWS configuration, without calling AWS yet.
    pub async fn load(
        access: &Access,
        rate_limit: RateLimit,
        metrics: Arc<Metrics>,
    ) -> Result<Self, NoRegion> {
        let config = access.config().await;
        let region = config
            .region()
            .map(ToString::to_string)
            .filter(|region| !region.is_empty())
            .ok_or(NoRegion)?;
        let credentials = CredentialSource::new(config.credentials_provider());
        // arnhook retries calls itself, so that every attempt counts against its rate limit.
        let config = config
            .into_builder()
            .retry_config(RetryConfig::disabled())
            .http_client(http::client())
            .credentials_provider(SharedCredentialsProvider::new(credentials.clone()))
            .build();
        let own_shared = Arc::new(Shared::new(rate_limit));
        let sessions = Sessions::new(
            config.clone(),
            credentials.clone(),
            None,
            own_shared.sts.clone(),
            metrics.clone(),
        );
        Ok(Self {
            identity: Identity::new(config.clone(), metrics.clone()),
            own: Arc::new(Account::new(sessions, own_shared.clone(), Arc::default())),
            role_turns: Arc::default(),
            role_lookups: Semaphore::new(MAX_NEW_ROLES),
            own_shared,
            by_role: Mutex::default(),
            recent_roles: Mutex::new(LruCache::new(MAX_ROLES)),
            shared: Mutex::default(),
            credentials,
            config,
            region,
            rate_limit,
            metrics,
        })
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    /// Returns the clients that use `role`, or those that use arnhook's own identity if no role is given.
    pub fn account(&self, role: Option<&Role>) -> Arc<Account> {
        let Some(role) = role else {
            return self.own.clone();
        };
        let mut recent = lock(&self.recent_roles);
        if let Some(account) = recent.get(role) {
            return account.clone();
        }
        // Prefer to evict a role that could not be assumed, so that such roles cannot push working roles out of the
        // cache.
        let is_refused = |account: &Arc<Account>| {
            Arc::strong_count(account) == 1 && !account.sessions.has_session()
        };
        let refused = recent
            .iter()
            .find(|(_, account)| is_refused(account))
            .map(|(role, _)| role.clone());
        if let Some(refused) = refused {
            recent.pop(&refused);
        }
        let account = held_or(&self.by_role, role, || {
            let shared = self.shared_in(role.account());
            let sessions = Sessions::new(
                self.config.clone(),
                self.credentials.clone(),
                Some(role.clone()),
                shared.sts.clone(),
                self.metrics.clone(),
            );
            Account::new(sessions, shared, self.role_turns.clone())
        });
        recent.put(role.clone(), account.clone());
        account
    }

    /// Returns the clients for `role`, with a permit if the role is new. Hold the permit until the lookup ends.
    fn account_for_lookup(
        &self,
        role: Option<&Role>,
    ) -> Result<(Arc<Account>, Option<SemaphorePermit<'_>>), AwsError> {
        let is_new = |role: &&Role| {
            lock(&self.by_role)
                .get(*role)
                .is_none_or(|account| account.strong_count() == 0)
        };
        let permit = role
            .filter(is_new)
            .map(|_| self.role_lookups.try_acquire())
            .transpose();
        let permit = permit.map_err(|_| AwsError::Overloaded)?;
        Ok((self.account(role), permit))
    }

    fn shared_in(&self, account: &str) -> Arc<Shared> {
        if self
            .identity
            .known()
            .is_some_and(|arn| identity::account(arn) == account)
        {
            return self.own_shared.clone();
        }
        held_or(&self.shared, &account.to_owned(), || {
            Shared::new(self.rate_limit)
        })
    }

    /// Returns the ARN of arnhook's own AWS identity. STS is not called again once it has answered.
    pub async fn identity(&self) -> Result<&str, AwsError> {
        self.identity
            .get()
            .await
            .map_err(|failure| self.credentials.delay().unwrap_or(failure))
    }

    /// Returns the error if arnhook has no credentials that AWS accepts, or `None` if they work or that is unknown.
    pub async fn credentials_fault(&self) -> Option<AwsError> {
        let failure = self.identity.get().await.err()?;
        (failure.class() == ErrorClass::Credentials).then_some(failure)
    }

    /// Returns the account and region that a lookup through `role` searches, and the identity that `failure` is about.
    pub async fn location(
        &self,
        role: Option<&Role>,
        failure: Option<&AwsError>,
        deadline: Instant,
    ) -> AwsLocation {
        let own = async || {
            let asked = tokio::time::timeout_at(
                deadline.min(Instant::now() + IDENTITY_WAIT),
                self.identity(),
            );
            asked.await.ok().and_then(Result::ok)
        };
        let (account, identity) = match (role, failure) {
            (Some(role), Some(AwsError::RoleRefused { .. })) => {
                (Some(role.account()), own().await.map(identity::principal))
            }
            (Some(role), _) => (Some(role.account()), Some(role.arn().to_owned())),
            (None, _) => {
                let arn = own().await;
                (arn.map(identity::account), arn.map(str::to_owned))
            }
        };
        AwsLocation {
            region: self.region.clone(),
            account: account.map(str::to_owned),
            identity,
            is_users: false,
        }
    }
}

/// Returns the value for `key` if it is still in use elsewhere, or else creates and registers a new value.
fn held_or<K: Clone + Eq + Hash, V>(
    all: &Mutex<HashMap<K, Weak<V>>>,
    key: &K,
    make: impl FnOnce() -> V,
) -> Arc<V> {
    let mut all = lock(all);
    all.retain(|_, value| value.strong_count() > 0);
    all.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
        let value = Arc::new(make());
        all.insert(key.clone(), Arc::downgrade(&value));
        value
    })
}
