//! The flags of `arnhook suggest`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::parsers::period;
use super::shared::{BudgetArgs, InstallationArgs, ReportOutput};

pub const HELP: &str = "\
Examples:
  helm template shop ./chart | arnhook suggest -
  kubectl get targetgroupbindings.elbv2.k8s.aws,ingresses,services -A -o yaml | arnhook suggest -

The command changes no file. Exits 0 when every identifier that arnhook can fill in has a
suggestion, 1 when any has no suggestion, 2 on an error (bad input, AWS unreachable).";

#[derive(Args)]
pub struct SuggestArgs {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(value_name = "FILE|DIR|-", default_value = "-")]
    pub inputs: Vec<PathBuf>,
    /// Namespace for manifests that do not set one
    #[arg(short, long, env = "ARNHOOK_NAMESPACE", default_value = "default")]
    pub namespace: String,
    /// Output format: a table, or a JSON report
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: ReportOutput,
    /// Use only these tag keys in suggestions, such as app,env [default: all tags that are likely to stay the same when
    /// the resource is replaced]
    #[arg(
        long,
        env = "ARNHOOK_TAG_KEYS",
        value_delimiter = ',',
        value_name = "KEYS"
    )]
    pub tag_keys: Vec<String>,
    #[command(flatten)]
    pub installation: InstallationArgs,
    /// How long to wait for AWS
    #[arg(long, env = "ARNHOOK_TIMEOUT", default_value = "5m", value_name = "TIME", value_parser = period)]
    pub timeout: Duration,
    #[command(flatten)]
    pub budget: BudgetArgs,
}
