//! The commands, and how each ends.

mod check;
mod deployment;
mod doctor;
mod input;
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
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;

use crate::cli::{Cli, Command, GlobalArgs};

/// What stops a command from doing its job.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Region(#[from] crate::aws::NoRegion),
    #[error(transparent)]
    Profile(#[from] crate::aws::BadProfile),
    #[error(transparent)]
    Credentials(#[from] crate::aws::NotInjected),
    #[error(transparent)]
    File(#[from] crate::reload::FileError),
    #[error(transparent)]
    Tls(#[from] crate::tls::TlsError),
    #[error(transparent)]
    Cluster(#[from] crate::cluster::ClusterError),
    #[error(transparent)]
    Prefill(#[from] prefill::PrefillError),
    #[error("{0}, or set --tls-cert and --tls-key to serve without a cluster")]
    NoCertificate(crate::cluster::ClusterError),
    #[error("cannot listen on {address}: {cause}; set {flag}")]
    Listen {
        flag: &'static str,
        address: SocketAddr,
        cause: io::Error,
    },
    #[error("cannot use the plan {}: {cause}", path.display())]
    Plan { path: PathBuf, cause: String },
    #[error(transparent)]
    Plans(#[from] crate::terraform::Overlap),
    #[error("cannot use --tags: {0}")]
    Tags(#[from] crate::resources::TagsError),
    #[error("the binding was not rebound: {0}")]
    NotRebound(String),
    #[error("{0}")]
    Unfinished(String),
    #[error("{0}")]
    NoSuchObject(String),
    #[error("{0}")]
    Usage(&'static str),
    #[error("the {0} stopped unexpectedly")]
    Stopped(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// In order of weight: a command that has several results ends with the last of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Passed = 0,
    Failed = 1,
    CouldNotTell = 2,
    NotHealthyInTime = 3,
}

pub fn run(Cli { global, command }: Cli) -> ExitCode {
    // Already installed is as good.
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
    // A node's 96 cores would only cost memory.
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
    // A DNS lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    exit
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no error.
fn print(text: &str) -> Result<(), Error> {
    ignore_broken_pipe(io::stdout().write_all(text.as_bytes()))
}

/// The same for text with colour in it, which is kept only on a terminal.
fn print_styled(text: &str) -> Result<(), Error> {
    ignore_broken_pipe(anstream::stdout().write_all(text.as_bytes()))
}

fn warn(text: &str) {
    tell(&format!("warning: {text}"));
}

/// Writes a line to standard error.
fn tell(text: &str) {
    drop(writeln!(io::stderr(), "{}", table::plain(text)));
}

fn print_json(report: &impl serde::Serialize) -> Result<(), Error> {
    print(&(serde_json::to_string_pretty(report).map_err(io::Error::from)? + "\n"))
}

fn ignore_broken_pipe(result: io::Result<()>) -> Result<(), Error> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
