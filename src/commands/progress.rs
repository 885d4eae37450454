//! Shows progress on standard error while a command waits for AWS.

use std::io::{IsTerminal, Write};
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, interval_at};

use crate::metrics::Metrics;

/// Runs `work` and shows the number of AWS calls so far: as one redrawn line on a terminal, or else a line every 5 s.
pub async fn while_asking<T>(metrics: &Metrics, work: impl Future<Output = T>) -> T {
    let is_terminal = std::io::stderr().is_terminal();
    let period = Duration::from_secs(if is_terminal { 1 } else { 5 });
    let began = Instant::now();
    let mut ticks = interval_at(began + period, period);
    let mut work = pin!(work);
    let mut drawn = 0;
    loop {
        tokio::select! {
            biased;
            answer = &mut work => {
                if drawn > 0 {
                    drop(write!(std::io::stderr(), "{:drawn$}\r", ""));
                }
                return answer;
            }
            _ = ticks.tick() => {
                let calls = metrics.aws_calls_made();
                let line = format!("Asking AWS: {calls} calls in {} s", began.elapsed().as_secs());
                drawn = if is_terminal { line.len() } else { 0 };
                drop(write!(std::io::stderr(), "{line}{}", if is_terminal { '\r' } else { '\n' }));
            }
        }
    }
}
