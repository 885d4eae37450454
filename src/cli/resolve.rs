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

Exits 0 with the ARN, 1 on a denial, 2 when AWS could not be asked.";

#[derive(Args)]
#[command(group = ArgGroup::new("selector").required(true).multiple(true))]
pub struct ResolveArgs {
    /// A target group's name
    #[arg(long, group = "selector", conflicts_with_all = ["tags", "domains"])]
    pub name: Option<String>,
    /// A target group's tags, such as app=web,env=prod; with --domains, the certificates'
    #[arg(long, group = "selector")]
    pub tags: Option<String>,
    /// Domains to find certificates for, with commas between them
    #[arg(long, group = "selector", conflicts_with = "role_arn")]
    pub domains: Option<String>,
    /// Role to assume first, as a binding's iamRoleArnToAssume is
    #[arg(long, value_name = "ARN", value_parser = role)]
    pub role_arn: Option<Role>,
    /// The ARN alone, or a JSON report
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: ReportOutput,
    /// The cluster's scope, such as env=prod,cluster=blue [default: that of arnhook's Deployment, if there is a kubeconfig]
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// Namespace that arnhook runs in [default: its registration's, or arnhook]
    #[arg(long, env = "ARNHOOK_INSTALL_NAMESPACE", value_name = "NAMESPACE")]
    pub install_namespace: Option<String>,
    /// How long to wait for AWS
    #[arg(long, env = "ARNHOOK_TIMEOUT", default_value = "2m", value_name = "TIME", value_parser = period)]
    pub timeout: Duration,
    #[command(flatten)]
    pub budget: BudgetArgs,
}
