//! Flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::parsers::{period, rate};
use crate::aws::RateLimit;
use crate::kinds::service::load_balancer_name::DEFAULT_CLASSES;
use crate::resources::Scope;

#[derive(Args)]
pub struct BudgetArgs {
    /// ELBv2 calls a second, for each account; the tagging API gets twice as many
    #[arg(long, env = "ARNHOOK_AWS_RATE", default_value_t = 5.0, value_name = "CALLS", value_parser = rate)]
    aws_rate: f64,
    /// ELBv2 calls that may be made at once after a quiet time
    #[arg(long, env = "ARNHOOK_AWS_BURST", default_value_t = 15, value_name = "CALLS", value_parser = clap::value_parser!(u32).range(1..))]
    aws_burst: u32,
}

impl BudgetArgs {
    pub fn rate_limit(&self) -> RateLimit {
        RateLimit {
            rate: self.aws_rate,
            burst: self.aws_burst,
        }
    }
}

#[derive(Args)]
pub struct ClassArgs {
    /// Values of loadBalancerClass whose controller honours a Service's load balancer name
    #[arg(long, env = "ARNHOOK_LOAD_BALANCER_CLASSES", value_delimiter = ',', default_values = DEFAULT_CLASSES, value_name = "CLASSES")]
    pub load_balancer_classes: Vec<String>,
}

#[derive(Args)]
pub struct InstallationArgs {
    /// The scope of the cluster that the manifests are for, such as env=prod,cluster=blue
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// arnhook's own Helm values, for its scope, policy, rebinding and following; later files and flags win
    #[arg(long, env = "ARNHOOK_VALUES", value_name = "FILE")]
    pub values: Vec<PathBuf>,
}

/// For a command that holds the cluster's objects against AWS.
#[derive(Args)]
pub struct SurveyArgs {
    /// How long to wait
    #[arg(long, env = "ARNHOOK_TIMEOUT", default_value = "2m", value_name = "TIME", value_parser = period)]
    pub timeout: Duration,
    /// Namespace that arnhook runs in, which holds its rebind records [default: its registration's, or arnhook]
    #[arg(long, env = "ARNHOOK_INSTALL_NAMESPACE", value_name = "NAMESPACE")]
    pub install_namespace: Option<String>,
    /// The cluster's scope, such as env=prod,cluster=blue [default: that of arnhook's Deployment]
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// Policy to warn by, and whose rules on roles to keep to [default: warn by that of arnhook's Deployment]
    #[arg(long, env = "ARNHOOK_POLICY", value_name = "FILE")]
    pub policy: Option<PathBuf>,
    #[command(flatten)]
    pub budget: BudgetArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportOutput {
    Table,
    Json,
}
