//! What all commands share: the flags of kubectl and the AWS CLI, and how the arguments are read.

use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use clap::{Arg, Args, Command, CommandFactory, FromArgMatches};

use super::Cli;
use crate::{aws, cluster};

const OUTPUT: &str = "output";

#[derive(Args)]
#[command(next_help_heading = "AWS and the cluster")]
pub struct GlobalArgs {
    /// AWS region [default: AWS_REGION, AWS_DEFAULT_REGION, or the profile's]
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    pub region: Option<String>,
    /// AWS profile, which wins over keys in the environment [default: AWS_PROFILE]
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    pub profile: Option<String>,
    /// The kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Context of the kubeconfig [default: the current one]
    #[arg(long, global = true, env = "ARNHOOK_CONTEXT")]
    pub context: Option<String>,
    /// Namespace to work in [default: the kubeconfig's]
    #[arg(short, long, global = true, env = "ARNHOOK_NAMESPACE")]
    pub namespace: Option<String>,
}

impl GlobalArgs {
    pub fn aws(&self) -> aws::Access {
        aws::Access {
            region: self.region.clone(),
            profile: self.profile.clone(),
        }
    }

    pub fn cluster(&self) -> cluster::Access {
        cluster::Access {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
        }
    }
}

impl Cli {
    /// It exits on a mistake, and after printing help.
    pub fn read() -> Self {
        let mut command = Self::command().bin_name(Self::program());
        for name in ["status", "resolve", "rebind"] {
            // Someone on call rarely needs these, so only `--help` shows them.
            command = command.mut_subcommand(name, |one| {
                one.mut_args(|arg| {
                    let is_budget = ["aws_rate", "aws_burst"].contains(&arg.get_id().as_str());
                    arg.hide_short_help(is_budget)
                })
            });
        }
        // One variable serves all commands, so each passes over a format that only another has.
        if let Ok(format) = std::env::var("ARNHOOK_OUTPUT")
            && command
                .get_subcommands()
                .any(|other| has_format(other, &format))
        {
            let without_variable = |arg: Arg| {
                if arg.get_id() == OUTPUT {
                    arg.env(None)
                } else {
                    arg
                }
            };
            command = command.mut_subcommands(|one| {
                if has_format(&one, &format) {
                    one
                } else {
                    one.mut_args(without_variable)
                }
            });
        }
        Self::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
    }

    /// What the user types to run it. kubectl runs a plugin by the name of its link.
    pub fn program() -> &'static str {
        let called = std::env::args_os().next().unwrap_or_default();
        if Path::new(&called).ends_with("kubectl-arnhook") {
            "kubectl arnhook"
        } else {
            "arnhook"
        }
    }
}

fn has_format(command: &Command, format: &str) -> bool {
    let outputs = command.get_arguments().filter(|arg| arg.get_id() == OUTPUT);
    outputs
        .flat_map(Arg::get_possible_values)
        .any(|value| value.matches(format, false))
}
