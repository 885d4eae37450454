//! One account as one identity sees it, with the services that arnhook calls there.

use std::sync::Arc;

use aws_config::SdkConfig;
use aws_sdk_elasticloadbalancingv2 as elbv2;
use aws_sdk_resourcegroupstagging as tagging;

use super::budget::{Budget, RateLimit};
use super::service::Service;
use super::sessions::Sessions;
use super::target_groups::TargetGroups;
use super::whole_xml::WholeXml;

pub struct Account {
    pub target_groups: Arc<TargetGroups>,
    /// Held, so that other roles in this account find them.
    _budgets: Arc<Budgets>,
}

/// AWS throttles each service of an account apart, so one that is throttled must not slow another.
pub struct Budgets {
    elbv2: Arc<Budget>,
    tagging: Arc<Budget>,
}

impl Budgets {
    pub fn new(limit: RateLimit) -> Self {
        // The tagging API allows 15 calls a second, and upstream does not need it to register targets.
        let doubled = RateLimit {
            rate: limit.rate * 2.0,
            burst: limit.burst.saturating_mul(2),
        };
        Self {
            elbv2: Arc::new(Budget::new(limit)),
            tagging: Arc::new(Budget::new(doubled)),
        }
    }
}

impl Account {
    pub fn new(sessions: Sessions, budgets: Arc<Budgets>) -> Self {
        let sessions = Arc::new(sessions);
        let elbv2 = Service::new(&sessions, budgets.elbv2.clone(), connect_to_elbv2);
        let tagging = Service::new(&sessions, budgets.tagging.clone(), tagging::Client::new);
        Self {
            target_groups: TargetGroups::new(elbv2, tagging),
            _budgets: budgets,
        }
    }
}

fn connect_to_elbv2(config: &SdkConfig) -> elbv2::Client {
    elbv2::Client::from_conf(
        elbv2::config::Builder::from(config)
            .interceptor(WholeXml)
            .build(),
    )
}
