//! A Kubernetes admission webhook that lets a TargetGroupBinding give its target group's name or tags instead of an
//! ARN.
//!
//! arnhook's interface is its command line, not this library. `docs/contributing/code-map.md` describes the modules.

#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::unreachable
    )
)]

mod aws;
mod cli;
mod cluster;
mod commands;
mod kinds;
mod logging;
mod metrics;
mod policy;
mod reload;
mod resources;
mod server;
mod settle;
mod suggest;
mod sync;
mod terraform;
mod text;
mod tls;
mod verdict;
mod watch;

/// Runs the command that the process's arguments name.
pub fn run() -> std::process::ExitCode {
    commands::run(cli::Cli::read())
}
