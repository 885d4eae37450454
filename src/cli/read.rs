//! Reads the command line and the environment.

use std::path::Path;

use clap::{Arg, Command, CommandFactory, FromArgMatches};

use super::Cli;

impl Cli {
    /// Parses the command line and the environment. Exits the process on a usage error, and after printing help.
    pub fn read() -> Self {
        let mut command = Self::command().bin_name(Self::program());
        for name in ["status", "resolve", "rebind"] {
            // Someone on call rarely needs the AWS rate limit flags, so `--help` shows them and `-h` does not.
            command = command.mut_subcommand(name, |one| {
                one.mut_args(|arg| {
                    let is_budget = ["aws_rate", "aws_burst"].contains(&arg.get_id().as_str());
                    arg.hide_short_help(is_budget)
                })
            });
        }
        // All commands read `ARNHOOK_OUTPUT`, so a command ignores a format that only other commands support.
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

    /// Returns the program's name as the user types it: `kubectl arnhook` if run as a kubectl plugin, else `arnhook`.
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
