//! The clients for one AWS account, as accessed with one identity: arnhook's own, or an assumed role.

use std::sync::Arc;

use aws_config::SdkConfig;
use aws_sdk_acm as acm;
use aws_sdk_elasticloadbalancingv2 as elbv2;
use aws_sdk_resourcegroupstagging as tagging;

use super::lookups::certificates::Certificates;
use super::lookups::load_balancers::LoadBalancers;
use super::lookups::tagging::Tagging;
use super::lookups::target_groups::{GroupMemory, TargetGroups};
use super::rate_limit::budget::{Budget, Priority, RateLimit};
use super::rate_limit::listing_turns::ListingTurns;
use super::rate_limit::service::Service;
use super::sdk::endpoints;
use super::sdk::sessions::Sessions;
use super::sdk::whole_xml::WholeXml;

pub struct Account {
    pub target_groups: Arc<TargetGroups>,
    pub load_balancers: Arc<LoadBalancers>,
    pub certificates: Arc<Certificates>,
    pub(super) sessions: Arc<Sessions>,
    /// Keeps the account's shared rate limits and tag cache alive, so that other roles in the account can use them.
    shared: Arc<Shared>,
}

/// The tag cache and the rate limiters that all roles in one AWS account share.
/// AWS throttles each service separately, so each service has its own budget of calls.
pub struct Shared {
    memory: Arc<GroupMemory>,
    elbv2: Arc<Budget>,
    tagging: Arc<Budget>,
    acm_listings: Arc<Budget>,
    acm_reads: Arc<Budget>,
    pub sts: Arc<Budget>,
}

impl Shared {
    pub fn new(limit: RateLimit) -> Self {
        let budget = |rate: f64, burst: u32| {
            Arc::new(Budget::new(RateLimit {
                rate: limit.rate * rate,
                burst: burst.max(1),
            }))
        };
        Self {
            memory: Arc::default(),
            elbv2: budget(1.0, limit.burst),
            // Use twice the ELBv2 rate, because AWS allows the tagging API 15 calls a second and using them cannot
            // delay the controller's target registration.
            tagging: budget(2.0, limit.burst.saturating_mul(2)),
            // With the chart's defaults, all replicas together stay within ACM's limits: eight list calls and ten other
            // reads a second.
            acm_listings: budget(1.6, limit.burst / 3),
            acm_reads: budget(2.0, limit.burst / 3),
            // Use ten times the ELBv2 rate, because STS allows 600 calls a second.
            sts: budget(10.0, limit.burst.saturating_mul(10)),
        }
    }
}

impl Account {
    pub fn new(sessions: Sessions, shared: Arc<Shared>, turns: Arc<ListingTurns>) -> Self {
        let sessions = Arc::new(sessions);
        let elbv2 = Arc::new(Service::new(
            &sessions,
            shared.elbv2.clone(),
            connect_to_elbv2,
        ));
        let acm = |budget: &Arc<Budget>| Service::new(&sessions, budget.clone(), connect_to_acm);
        let tagging = Service::new(&sessions, shared.tagging.clone(), connect_to_tagging);
        let tagging = Arc::new(Tagging::new(tagging));
        let target_groups =
            TargetGroups::new(elbv2.clone(), tagging.clone(), shared.memory.clone(), turns);
        Self {
            load_balancers: LoadBalancers::new(elbv2, target_groups.clone()),
            target_groups,
            certificates: Certificates::new(
                acm(&shared.acm_listings),
                acm(&shared.acm_reads),
                tagging,
            ),
            sessions,
            shared,
        }
    }

    /// Whether arnhook's own rate limit, rather than AWS, is delaying background work in this account.
    pub fn is_short_of_calls(&self) -> bool {
        let Shared {
            elbv2,
            acm_listings,
            acm_reads,
            ..
        } = &*self.shared;
        [elbv2, acm_listings, acm_reads]
            .iter()
            .any(|budget| budget.is_short(Priority::Background))
    }
}

fn connect_to_elbv2(config: &SdkConfig) -> elbv2::Client {
    elbv2::Client::from_conf(
        elbv2::config::Builder::from(&endpoints::for_service(config, "Elastic Load Balancing v2"))
            .interceptor(WholeXml)
            .build(),
    )
}

fn connect_to_acm(config: &SdkConfig) -> acm::Client {
    acm::Client::new(&endpoints::for_service(config, "ACM"))
}

/// Creates a client for the tagging API, which has neither a dual-stack nor a FIPS endpoint.
fn connect_to_tagging(config: &SdkConfig) -> tagging::Client {
    tagging::Client::new(&endpoints::ordinary_host(config))
}
