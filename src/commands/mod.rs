//! Runs the subcommand that the user chose, and turns its result into an exit code.

mod check;
mod deployment;
mod doctor;
mod input;
mod outcome;
mod output;
mod prefill;
mod progress;
mod rebind;
mod resolve;
mod serve;
mod shell;
mod status;
mod suggest;
mod survey;
mod table;
mod values;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;

use self::outcome::{Error, Exit};
use self::output::print;
use crate::cli::{Cli, Command, GlobalArgs};

pub fn run(Cli { global, command }: Cli) -> ExitCode {
    // Ignore the error, which only means that a rustls crypto provider is already installed.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let on_error = match command {
        Command::Serve(_) | Command::Doctor(_) | Command::Completions { .. } => Exit::Failed,
        _ => Exit::CouldNotTell,
    };
    let exit = execute(&global, command).unwrap_or_else(|error| {
        drop(writeln!(io::stderr(), "error: {error}"));
        match error {
            Error::Prefill(prefill::PrefillError::Refused(_)) | Error::NotRebound(_) => {
                Exit::Failed
            }
            Error::Prefill(prefill::PrefillError::NotHealthy(_)) => Exit::NotHealthyInTime,
            _ => on_error,
        }
    });
    ExitCode::from(exit as u8)
}

fn execute(global: &GlobalArgs, command: Command) -> Result<Exit, Error> {
    // Limit the worker threads, because one thread for each core of a large node would only waste memory.
    const MAX_THREADS: usize = 4;
    let mut builder = if let Command::Serve(_) = command {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(
            std::thread::available_parallelism()
                .map_or(1, usize::from)
                .min(MAX_THREADS),
        );
        builder
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let runtime = builder.enable_all().build()?;
    let exit = runtime.block_on(async {
        global.aws().check_profile().await?;
        match command {
            Command::Serve(args) => serve::run(global, *args).await,
            Command::Check(args) => check::run(global, args).await,
            Command::Suggest(args) => suggest::run(global, args).await,
            Command::Status(args) => status::run(global, args).await,
            Command::Resolve(args) => resolve::run(global, args).await,
            Command::Rebind(args) => rebind::run(global, args).await,
            Command::Prefill(args) => prefill::run(global, args).await,
            Command::Doctor(args) => doctor::run(global, args).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "arnhook", &mut script);
                print(&String::from_utf8_lossy(&script)).map(|()| Exit::Passed)
            }
        }
    });
    // Do not wait for background threads, because a DNS lookup that hangs would delay the exit.
    runtime.shutdown_background();
    exit
}
