//! The flags of `arnhook status`.

use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};

use super::object_name::ObjectName;
use super::shared::SurveyArgs;

pub const HELP: &str = "\
Examples:
  arnhook status -A
  arnhook status -n shop -l app=web -o wide
  arnhook status shop/web

Exits 0 if every row has the state Current, 1 if any row does not, 2 if the cluster could not be
read or a named object does not exist.";

#[derive(Args)]
pub struct StatusArgs {
    /// Objects to explain in full: NAME, NAMESPACE/NAME or Kind/NAME
    #[arg(value_name = "NAME", value_parser = ObjectName::parse)]
    pub names: Vec<ObjectName>,
    /// Show only objects with these labels, such as app=web
    #[arg(short = 'l', long, conflicts_with = "names")]
    pub selector: Option<String>,
    /// Show objects in all namespaces
    #[arg(short = 'A', long, env = "ARNHOOK_ALL_NAMESPACES", value_parser = BoolishValueParser::new())]
    pub all_namespaces: bool,
    /// Output format: a table, a wide table with nothing truncated, or a JSON report
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: StatusOutput,
    #[command(flatten)]
    pub survey: SurveyArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum StatusOutput {
    Table,
    Wide,
    Json,
}
