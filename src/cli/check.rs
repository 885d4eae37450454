//! The flags of `arnhook check`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};

use super::parsers::period;
use super::shared::{BudgetArgs, ClassArgs, InstallationArgs};

pub const HELP: &str = "\
Examples:
  helm template shop ./chart | arnhook check -
  arnhook check --namespace shop --policy policy.yaml manifests/
  arnhook check --offline --require-input -o github manifests/
  arnhook check --values arnhook/values-blue.yaml manifests/
  arnhook check --plan plan.json --values arnhook/values.yaml --fail-on outage manifests/
  arnhook check -o json binding.yaml | jq '.bindings[].arn'
  arnhook check -o yaml manifests/ | kubectl apply -f -

Exits 0 when every object passes or is unchecked, 1 when an object is denied or reaches the
--fail-on level, 2 on an error (bad input, AWS unreachable).";

#[derive(Args)]
pub struct CheckArgs {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(value_name = "FILE|DIR|-", default_value = "-")]
    pub inputs: Vec<PathBuf>,
    /// Namespace for manifests that do not set one
    #[arg(short, long, env = "ARNHOOK_NAMESPACE", default_value = "default")]
    pub namespace: String,
    /// Policy file to check the manifests against
    #[arg(long, env = "ARNHOOK_POLICY", value_name = "FILE")]
    pub policy: Option<PathBuf>,
    #[command(flatten)]
    pub installation: InstallationArgs,
    /// Run only the checks that need no call to AWS, and report the rest as unchecked
    #[arg(long, env = "ARNHOOK_OFFLINE", value_parser = BoolishValueParser::new())]
    pub offline: bool,
    /// Output of `tofu show -json` for a plan; manifests are checked as if the plan were already applied. Can be
    /// repeated
    #[arg(long, env = "ARNHOOK_PLAN", value_name = "FILE")]
    pub plan: Vec<PathBuf>,
    /// Assume that the server runs with --rebind, so a binding that opted in is rebound when the plan replaces its
    /// target group
    #[arg(long, env = "ARNHOOK_REBIND", value_parser = BoolishValueParser::new())]
    pub rebind: bool,
    /// Assume that the server runs with --follow, so it switches to the new certificate when the plan replaces one
    #[arg(long, env = "ARNHOOK_FOLLOW", value_parser = BoolishValueParser::new())]
    pub follow: bool,
    /// Exit 1 on any result that is at least this severe
    #[arg(
        long,
        env = "ARNHOOK_FAIL_ON",
        default_value = "denied",
        value_name = "LEVEL"
    )]
    pub fail_on: Level,
    /// Also look up in AWS the ARNs that are hard-coded in the manifests
    #[arg(long, env = "ARNHOOK_VERIFY_ARNS", value_parser = BoolishValueParser::new())]
    pub verify_arns: bool,
    /// Exit 2 if the input has no object for arnhook to check
    #[arg(long, env = "ARNHOOK_REQUIRE_INPUT", value_parser = BoolishValueParser::new())]
    pub require_input: bool,
    /// Output format: a table, a JSON report, all the input with the ARNs filled in, or annotations for GitHub Actions
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: CheckOutput,
    /// How long to wait for AWS
    #[arg(long, env = "ARNHOOK_TIMEOUT", default_value = "2m", value_name = "TIME", value_parser = period)]
    pub timeout: Duration,
    #[command(flatten)]
    pub classes: ClassArgs,
    #[command(flatten)]
    pub budget: BudgetArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum CheckOutput {
    Table,
    Json,
    Yaml,
    Github,
}

/// The severity of a result of `arnhook check`, from most to least severe.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Level {
    #[default]
    Denied,
    Outage,
    Warning,
    Unchecked,
}
