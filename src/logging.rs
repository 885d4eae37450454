//! The server's log. A separate thread writes it, so that a blocked standard output delays no admission request.

use std::sync::mpsc;
use std::time::Duration;

use tracing::Level;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The most log lines that can wait to be written, which is more than the largest burst of admission requests. Further
/// lines are dropped and counted.
const MAX_WAITING_LINES: usize = 8192;
const FLUSH_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

/// A handle to the running logger. Dropping the handle flushes the log lines that are still buffered.
pub struct Log {
    pub dropped_lines: ErrorCounter,
    writer: Option<WorkerGuard>,
}

pub fn start(format: LogFormat) -> Log {
    let (lines, writer) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_WAITING_LINES)
        .finish(std::io::stdout());
    let log = Log {
        dropped_lines: lines.error_counter(),
        writer: Some(writer),
    };
    // Log only arnhook's own lines, because the AWS SDK's lines can contain what was sent to AWS.
    let logs =
        tracing_subscriber::registry().with(Targets::new().with_target("arnhook", Level::INFO));
    let layer = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_ansi(false)
        .with_writer(lines);
    match format {
        LogFormat::Json => {
            logs.with(
                layer
                    .json()
                    .flatten_event(true)
                    .with_current_span(false)
                    .with_span_list(false),
            )
            .init();
        }
        LogFormat::Text => logs.with(layer).init(),
    }
    log
}

impl Drop for Log {
    fn drop(&mut self) {
        // Flush on another thread, with a timeout. If flushing fails, `WorkerGuard` prints an error to standard output,
        // which would block for ever if nothing reads it.
        let (flushing, flushed) = mpsc::channel::<()>();
        let writer = self.writer.take();
        if std::thread::Builder::new()
            .spawn(move || drop((writer, flushing)))
            .is_ok()
        {
            let _: Result<(), _> = flushed.recv_timeout(FLUSH_TIME);
        }
    }
}
