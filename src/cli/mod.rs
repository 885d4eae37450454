//! Defines the commands, flags and environment variables. `docs/reference/cli.md` is generated from this module.

mod check;
mod doctor;
mod global;
mod object_name;
mod parsers;
mod prefill;
mod read;
mod rebind;
mod resolve;
mod serve;
mod shared;
mod status;
mod suggest;

use clap::{Parser, Subcommand};

pub use check::{CheckArgs, CheckOutput, Level};
pub use doctor::DoctorArgs;
pub use global::GlobalArgs;
pub use object_name::ObjectName;
pub use prefill::PrefillArgs;
pub use rebind::RebindArgs;
pub use resolve::ResolveArgs;
pub use serve::ServeArgs;
pub use shared::{InstallationArgs, ReportOutput, SurveyArgs};
pub use status::{StatusArgs, StatusOutput};
pub use suggest::SuggestArgs;

/// Fills in target groups, certificates and security groups, so that Helm charts need no AWS identifiers.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: GlobalArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the admission webhook
    Serve(Box<ServeArgs>),
    /// Check whether the webhook would accept manifests, without a cluster
    #[command(after_help = check::HELP)]
    Check(CheckArgs),
    /// Suggest an annotation to replace each hard-coded AWS identifier in manifests
    #[command(after_help = suggest::HELP)]
    Suggest(SuggestArgs),
    /// Compare the cluster's bindings, certificates and security group rules with what is in AWS now
    #[command(after_help = status::HELP)]
    Status(StatusArgs),
    /// Print the ARN that the webhook would fill in for a target group name, tags or domain names
    #[command(after_help = resolve::HELP)]
    Resolve(ResolveArgs),
    /// Ask the arnhook server to move a binding to another target group, and wait for the move
    #[command(after_help = rebind::HELP)]
    Rebind(RebindArgs),
    /// Copy a target group's targets into its replacement, before the listener switches to the replacement
    #[command(after_help = prefill::HELP)]
    Prefill(PrefillArgs),
    /// Diagnose problems with an arnhook installation
    #[command(
        after_help = "The command changes nothing: it creates its test bindings as dry runs. Exits 1 if any check fails."
    )]
    Doctor(DoctorArgs),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(arnhook completions bash)")]
    Completions { shell: clap_complete::Shell },
}
