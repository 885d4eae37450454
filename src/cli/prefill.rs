//! The flags of `arnhook prefill`.

use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;

use super::parsers::{group_arn, load_balancer, period, role};
use super::shared::BudgetArgs;
use crate::resources::load_balancer::LoadBalancerId;
use crate::resources::target_group::GroupArn;
use crate::resources::{Role, Scope, TagSelector};

pub const HELP: &str = "\
Example, in an aws_lb_target_group with create_before_destroy:
  provisioner \"local-exec\" {
    command = \"arnhook prefill --tags app=web,env=prod --load-balancer shop ${self.arn}\"
  }

The command only adds targets, so it is safe to run twice. Exits 0 when the new target group has the
targets or there is no old group to copy from, 1 when the targets cannot be copied (nothing is
written), 2 when a call to AWS failed, 3 when --wait-healthy timed out.";

#[derive(Args)]
pub struct PrefillArgs {
    /// ARN of the new target group, which also gives the region
    #[arg(value_parser = group_arn)]
    pub arn: GroupArn,
    /// Tags by which the binding selects its target group, such as app=web,env=prod
    #[arg(long, env = "ARNHOOK_TAGS", value_name = "SELECTOR", value_parser = TagSelector::parse)]
    pub tags: TagSelector,
    /// Tags that identify the cluster, such as env=prod,cluster=blue; targets are never copied from another cluster's
    /// target group
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// Load balancer that the new target group is for; targets are copied only from a target group on it
    #[arg(long, env = "ARNHOOK_LOAD_BALANCER", value_name = "NAME|ARN", value_parser = load_balancer)]
    pub load_balancer: Option<LoadBalancerId>,
    /// After copying, wait until the old target group's healthy targets are healthy in the new group, which a load
    /// balancer must already use
    #[arg(long, env = "ARNHOOK_WAIT_HEALTHY", value_parser = BoolishValueParser::new())]
    pub wait_healthy: bool,
    /// Print the targets that would be registered, and change nothing
    #[arg(long, env = "ARNHOOK_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    /// IAM role to assume before calling AWS, like assume_role in the Terraform AWS provider
    #[arg(long, env = "ARNHOOK_ROLE_ARN", value_name = "ARN", value_parser = role)]
    pub role_arn: Option<Role>,
    /// How long to wait for AWS [default: 2m, or 10m with --wait-healthy]
    #[arg(long, env = "ARNHOOK_TIMEOUT", value_name = "TIME", value_parser = period)]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub budget: BudgetArgs,
}

impl PrefillArgs {
    pub fn timeout(&self) -> Duration {
        // An NLB can take five minutes to start its health checks.
        let minutes = if self.wait_healthy { 10 } else { 2 };
        self.timeout.unwrap_or(Duration::from_mins(minutes))
    }
}
