//! The flags of `arnhook doctor`.

use clap::Args;

use super::shared::ReportOutput;

#[derive(Args)]
pub struct DoctorArgs {
    /// Name of an existing target group, to test that arnhook searches the right account and region
    #[arg(long, env = "ARNHOOK_TARGET_GROUP", value_name = "NAME")]
    pub target_group: Option<String>,
    /// Output format: readable text, or a JSON report
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: ReportOutput,
}
