//! Everything that speaks to AWS. No SDK type leaves this folder.

mod account;
mod action;
mod attempt;

mod batches;
mod budget;
mod certificates;
mod credentials;
mod cursor;
mod endpoints;
mod errors;
mod facts;
mod http;
mod identity;
mod load_balancers;
mod loader;
mod service;
mod sessions;
mod tagging;
mod target_groups;
mod whole_xml;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use lru::LruCache;
use tokio::time::Instant;

pub use account::Account;
pub use budget::RateLimit;
pub use credentials::{NotInjected, require_injected};
pub use facts::Asker;
pub use target_groups::{BindingQuery, Search, TargetGroups};

use self::account::Budgets;
use self::credentials::CredentialSource;
use self::identity::Identity;
use self::sessions::Sessions;
use crate::metrics::Metrics;
use crate::resources::{AwsError, AwsScope, Role};
use crate::sync::lock;

const MAX_ROLES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(127);
/// How long a denial waits to learn which account it is about.
const IDENTITY_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("no AWS region is set: set AWS_REGION (the chart's value aws.region)")]
pub struct NoRegion;

pub struct Aws {
    config: SdkConfig,
    credentials: CredentialSource,
    region: String,
    rate_limit: RateLimit,
    metrics: Arc<Metrics>,
    identity: Identity,
    own: Arc<Account>,
    own_budget: Arc<Budgets>,
    /// Every role that something holds: the watcher, a lookup under way, or `recent_roles`.
    by_role: Mutex<HashMap<Role, Weak<Account>>>,
    recent_roles: Mutex<LruCache<Role, Arc<Account>>>,
    /// AWS throttles by account, so roles in one account share a budget.
    budgets: Mutex<HashMap<String, Weak<Budgets>>>,
}

impl Aws {
    /// Reads the SDK's standard chain. Calls nothing yet.
    pub async fn load(rate_limit: RateLimit, metrics: Arc<Metrics>) -> Result<Self, NoRegion> {
        Self::load_with(
            aws_config::defaults(BehaviorVersion::latest()),
            rate_limit,
            metrics,
        )
        .await
    }

    /// The same in `region`, whichever the environment names.
    pub async fn load_in(region: &str, rate_limit: RateLimit) -> Result<Self, NoRegion> {
        let loader =
            aws_config::defaults(BehaviorVersion::latest()).region(Region::new(region.to_owned()));
        Self::load_with(loader, rate_limit, Arc::default()).await
    }

    async fn load_with(
        loader: ConfigLoader,
        rate_limit: RateLimit,
        metrics: Arc<Metrics>,
    ) -> Result<Self, NoRegion> {
        let config = loader.load().await;
        let region = config
            .region()
            .map(ToString::to_string)
            .filter(|region| !region.is_empty())
            .ok_or(NoRegion)?;
        let credentials = CredentialSource::new(config.credentials_provider());
        // We retry ourselves, so that every attempt is paid for from the budget.
        let config = config
            .into_builder()
            .retry_config(RetryConfig::disabled())
            .http_client(http::client())
            .credentials_provider(SharedCredentialsProvider::new(credentials.clone()))
            .build();
        let own_budget = Arc::new(Budgets::new(rate_limit));
        let sessions = Sessions::new(
            config.clone(),
            credentials.clone(),
            None,
            own_budget.sts.clone(),
            metrics.clone(),
        );
        Ok(Self {
            identity: Identity::new(config.clone(), metrics.clone()),
            own: Arc::new(Account::new(sessions, own_budget.clone())),
            own_budget,
            by_role: Mutex::default(),
            recent_roles: Mutex::new(LruCache::new(MAX_ROLES)),
            budgets: Mutex::default(),
            credentials,
            config,
            region,
            rate_limit,
            metrics,
        })
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    /// Our own account, or the role's.
    pub fn account(&self, role: Option<&Role>) -> Arc<Account> {
        let Some(role) = role else {
            return self.own.clone();
        };
        let open = || {
            let mut by_role = lock(&self.by_role);
            by_role.retain(|_, account| account.strong_count() > 0);
            by_role
                .get(role)
                .and_then(Weak::upgrade)
                .unwrap_or_else(|| {
                    let budgets = self.budget_of(role.account());
                    let sessions = Sessions::new(
                        self.config.clone(),
                        self.credentials.clone(),
                        Some(role.clone()),
                        budgets.sts.clone(),
                        self.metrics.clone(),
                    );
                    let account = Arc::new(Account::new(sessions, budgets));
                    by_role.insert(role.clone(), Arc::downgrade(&account));
                    account
                })
        };
        lock(&self.recent_roles)
            .get_or_insert(role.clone(), open)
            .clone()
    }

    fn budget_of(&self, account: &str) -> Arc<Budgets> {
        if self
            .identity
            .known()
            .is_some_and(|arn| identity::account(arn) == account)
        {
            return self.own_budget.clone();
        }
        let mut budgets = lock(&self.budgets);
        budgets.retain(|_, budget| budget.strong_count() > 0);
        budgets
            .get(account)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let budget = Arc::new(Budgets::new(self.rate_limit));
                budgets.insert(account.to_owned(), Arc::downgrade(&budget));
                budget
            })
    }

    /// The ARN of our own identity. STS is asked until it has answered once.
    pub async fn identity(&self) -> Result<&str, AwsError> {
        self.identity
            .get()
            .await
            .map_err(|failure| self.credentials.delay().unwrap_or(failure))
    }

    /// Where a lookup through `role` looks, and whose permissions `failure` is about.
    pub async fn scope(
        &self,
        role: Option<&Role>,
        failure: Option<&AwsError>,
        deadline: Instant,
    ) -> AwsScope {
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
        AwsScope {
            region: self.region.clone(),
            account: account.map(str::to_owned),
            identity,
        }
    }
}
