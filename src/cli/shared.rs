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
    /// Most ELBv2 API calls per second in each AWS account; the limit for the tagging API is twice as high
    #[arg(long, env = "ARNHOOK_AWS_RATE", default_value_t = 5.0, value_name = "CALLS", value_parser = rate)]
    aws_rate: f64,
    /// Most ELBv2 API calls in one burst after an idle period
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
    /// Tags that identify the cluster that the manifests are for, such as env=prod,cluster=blue
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// Values file of arnhook's Helm chart, to read its scope, policy, rebind and follow settings from; later files and
    /// flags take precedence
    #[arg(long, env = "ARNHOOK_VALUES", value_name = "FILE")]
    pub values: Vec<PathBuf>,
}

/// The flags of the commands that compare the cluster's objects with AWS.
#[derive(Args)]
pub struct SurveyArgs {
    /// How long the command may wait before it gives up
    #[arg(long, env = "ARNHOOK_TIMEOUT", default_value = "2m", value_name = "TIME", value_parser = period)]
    pub timeout: Duration,
    /// Namespace that arnhook runs in and records unfinished rebinds in [default: the namespace in its webhook
    /// configuration, or arnhook]
    #[arg(long, env = "ARNHOOK_INSTALL_NAMESPACE", value_name = "NAMESPACE")]
    pub install_namespace: Option<String>,
    /// Tags that identify the cluster, such as env=prod,cluster=blue [default: the scope of arnhook's Deployment]
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// Policy file: warn about bindings that violate it, and assume only the IAM roles that it allows [default: only
    /// warn, using the policy of arnhook's Deployment]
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
