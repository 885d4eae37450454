//! Reads the command line and the environment.

use std::path::Path;

use clap::{Arg, Command, CommandFactory, FromArgMatches};

use super::Cli;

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

const OUTPUT: &str = "output";
