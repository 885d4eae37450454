//! The flags of `arnhook doctor`.

use clap::Args;

use super::shared::ReportOutput;

#[derive(Args)]
pub struct DoctorArgs {
    /// A target group that exists, to prove that arnhook looks in the right account and region
    #[arg(long, env = "ARNHOOK_TARGET_GROUP", value_name = "NAME")]
    pub target_group: Option<String>,
    /// Lines for people, or a JSON report
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: ReportOutput,
}
