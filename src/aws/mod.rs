//! Everything that speaks to AWS. No SDK type leaves this folder.

mod account;
mod budget;
mod errors;
mod http;
mod identity;
mod line;
mod target_groups;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region, SdkConfig};
use lru::LruCache;
use tokio::time::Instant;

pub use budget::Allowance;
pub use target_groups::{Query, Survey, TargetGroups};

use self::account::Account;
use self::budget::Budgets;
use self::identity::Identity;
use crate::metrics::Metrics;
use crate::sync::lock;
use crate::target_group::{Failure, Place, Role};

const MAX_ROLES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(127);
/// How long a denial waits to learn which account it is about.
const IDENTITY_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("no AWS region is set: set AWS_REGION (the chart's value aws.region)")]
pub struct NoRegion;

pub struct Aws {
    config: SdkConfig,
    region: String,
    allowance: Allowance,
    metrics: Arc<Metrics>,
    identity: Identity,
    own: Arc<TargetGroups>,
    own_budget: Arc<Budgets>,
    /// Every role that something holds: the watcher, a lookup under way, or `recent_roles`.
    by_role: Mutex<HashMap<Role, Weak<TargetGroups>>>,
    recent_roles: Mutex<LruCache<Role, Arc<TargetGroups>>>,
    /// AWS throttles by account, so roles in one account share a budget.
    budgets: Mutex<HashMap<String, Weak<Budgets>>>,
}

impl Aws {
    /// Reads the SDK's standard chain. Calls nothing yet.
    pub async fn load(allowance: Allowance, metrics: Arc<Metrics>) -> Result<Self, NoRegion> {
        Self::load_with(aws_config::defaults(BehaviorVersion::latest()), allowance, metrics).await
    }

    /// The same in `region`, whichever the environment names.
    pub async fn load_in(region: &str, allowance: Allowance) -> Result<Self, NoRegion> {
        let loader = aws_config::defaults(BehaviorVersion::latest()).region(Region::new(region.to_owned()));
        Self::load_with(loader, allowance, Arc::default()).await
    }

    async fn load_with(loader: ConfigLoader, allowance: Allowance, metrics: Arc<Metrics>) -> Result<Self, NoRegion> {
        let config = loader.load().await;
        let region = config.region().map(ToString::to_string).filter(|region| !region.is_empty()).ok_or(NoRegion)?;
        // We retry ourselves, so that every attempt is paid for from the budget.
        let config = config.into_builder().retry_config(RetryConfig::disabled()).http_client(http::client()).build();
        let own_budget = Arc::new(Budgets::new(allowance));
        let account = Account::new(config.clone(), None, own_budget.clone(), metrics.clone());
        Ok(Self {
            identity: Identity::new(config.clone(), metrics.clone()),
            own: TargetGroups::new(account),
            own_budget,
            by_role: Mutex::default(),
            recent_roles: Mutex::new(LruCache::new(MAX_ROLES)),
            budgets: Mutex::default(),
            config,
            region,
            allowance,
            metrics,
        })
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    /// The groups of our own account, or of the role's.
    pub fn target_groups(&self, role: Option<&Role>) -> Arc<TargetGroups> {
        let Some(role) = role else { return self.own.clone() };
        let open = || {
            let mut by_role = lock(&self.by_role);
            by_role.retain(|_, groups| groups.strong_count() > 0);
            by_role.get(role).and_then(Weak::upgrade).unwrap_or_else(|| {
                let budgets = self.budget_of(role.account());
                let account = Account::new(self.config.clone(), Some(role.clone()), budgets, self.metrics.clone());
                let groups = TargetGroups::new(account);
                by_role.insert(role.clone(), Arc::downgrade(&groups));
                groups
            })
        };
        lock(&self.recent_roles).get_or_insert(role.clone(), open).clone()
    }

    fn budget_of(&self, account: &str) -> Arc<Budgets> {
        if self.identity.known().is_some_and(|arn| identity::account(arn) == account) {
            return self.own_budget.clone();
        }
        let mut budgets = lock(&self.budgets);
        budgets.retain(|_, budget| budget.strong_count() > 0);
        budgets.get(account).and_then(Weak::upgrade).unwrap_or_else(|| {
            let budget = Arc::new(Budgets::new(self.allowance));
            budgets.insert(account.to_owned(), Arc::downgrade(&budget));
            budget
        })
    }

    /// The ARN of our own identity. STS is asked until it has answered once.
    pub async fn identity(&self) -> Result<&str, Failure> {
        self.identity.get().await
    }

    /// Where a lookup through `role` looks, and whose permissions `failure` is about.
    pub async fn place(&self, role: Option<&Role>, failure: Option<&Failure>, deadline: Instant) -> Place {
        let own = async || {
            let asked = tokio::time::timeout_at(deadline.min(Instant::now() + IDENTITY_WAIT), self.identity());
            asked.await.ok().and_then(Result::ok)
        };
        let (account, identity) = match (role, failure) {
            (Some(role), Some(Failure::RoleRefused { .. })) => {
                (Some(role.account()), own().await.map(identity::principal))
            }
            (Some(role), _) => (Some(role.account()), Some(role.arn().to_owned())),
            (None, _) => {
                let arn = own().await;
                (arn.map(identity::account), arn.map(str::to_owned))
            }
        };
        Place { region: self.region.clone(), account: account.map(str::to_owned), identity }
    }
}
