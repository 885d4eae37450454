//! Commands, flags and their variables. `docs/reference/cli.md` is generated from here.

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

/// Fills in target groups, certificates and security groups, so that charts hold no AWS identifier.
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
    /// Give the webhook's verdict on manifests, with no cluster
    #[command(after_help = check::HELP)]
    Check(CheckArgs),
    /// For each AWS identifier in manifests, say which annotation to write instead
    #[command(after_help = suggest::HELP)]
    Suggest(SuggestArgs),
    /// Compare each binding, certificate and security group in the cluster with AWS now
    #[command(after_help = status::HELP)]
    Status(StatusArgs),
    /// Print the ARN that the webhook would fill in for a name, some tags or some domains
    #[command(after_help = resolve::HELP)]
    Resolve(ResolveArgs),
    /// Ask the server to move a binding to another target group, and wait until it has
    #[command(after_help = rebind::HELP)]
    Rebind(RebindArgs),
    /// Copy a target group's targets into its replacement, before the listener moves
    #[command(after_help = prefill::HELP)]
    Prefill(PrefillArgs),
    /// Find what is wrong with an installation
    #[command(after_help = "Writes nothing: its bindings are dry runs. Exits 1 on any failure.")]
    Doctor(DoctorArgs),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(arnhook completions bash)")]
    Completions { shell: clap_complete::Shell },
}
