//! Writes a command's output and its warnings.

use std::io::{self, Write};

use super::outcome::Error;
use super::table;

/// Writes to standard output. A broken pipe, as when the output goes to `head`, is not an error.
pub fn print(text: &str) -> Result<(), Error> {
    ignore_broken_pipe(io::stdout().write_all(text.as_bytes()))
}

/// Writes coloured text to standard output. The colour is removed unless the output is a terminal.
pub fn print_styled(text: &str) -> Result<(), Error> {
    ignore_broken_pipe(anstream::stdout().write_all(text.as_bytes()))
}

pub fn warn(text: &str) {
    tell(&format!("warning: {text}"));
}

/// Writes a line to standard error.
pub fn tell(text: &str) {
    drop(writeln!(io::stderr(), "{}", table::plain(text)));
}

pub fn print_json(report: &impl serde::Serialize) -> Result<(), Error> {
    print(&(serde_json::to_string_pretty(report).map_err(io::Error::from)? + "\n"))
}

fn ignore_broken_pipe(result: io::Result<()>) -> Result<(), Error> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
