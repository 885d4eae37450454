//! The flags of `arnhook resolve`.

use std::time::Duration;

use clap::{ArgGroup, Args};

use super::parsers::{period, role};
use super::shared::{BudgetArgs, ReportOutput};
use crate::resources::{Role, Scope};

pub const HELP: &str = "\
Examples:
  arnhook resolve --tags app=web,env=prod
  arnhook resolve --domains shop.example.com --tags app=shop

Exits 0 after printing the ARN, 1 when the webhook would deny the request, 2 when a call to AWS
failed.";

#[derive(Args)]
#[command(group = ArgGroup::new("selector").required(true).multiple(true))]
pub struct ResolveArgs {
    /// Name of the target group to find
    #[arg(long, group = "selector", conflicts_with_all = ["tags", "domains"])]
    pub name: Option<String>,
    /// Tags of the target group to find, such as app=web,env=prod; with --domains, tags of the certificates
    #[arg(long, group = "selector")]
    pub tags: Option<String>,
    /// Comma-separated domain names to find ACM certificates for
    #[arg(long, group = "selector", conflicts_with = "role_arn")]
    pub domains: Option<String>,
    /// IAM role to assume before calling AWS, like a binding's iamRoleArnToAssume
    #[arg(long, value_name = "ARN", value_parser = role)]
    pub role_arn: Option<Role>,
    /// Output format: only the ARN, or a JSON report
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: ReportOutput,
    /// Tags that identify the cluster, such as env=prod,cluster=blue [default: the scope of arnhook's Deployment, if
    /// there is a kubeconfig]
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// Namespace that arnhook runs in [default: the namespace in its webhook configuration, or arnhook]
    #[arg(long, env = "ARNHOOK_INSTALL_NAMESPACE", value_name = "NAMESPACE")]
    pub install_namespace: Option<String>,
    /// How long to wait for AWS
    #[arg(long, env = "ARNHOOK_TIMEOUT", default_value = "2m", value_name = "TIME", value_parser = period)]
    pub timeout: Duration,
    #[command(flatten)]
    pub budget: BudgetArgs,
}
