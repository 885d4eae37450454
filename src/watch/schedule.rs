//! Decides when a watcher task makes a full pass over its objects (a sweep), and when only a quick poll. It does no
//! I/O.

use std::time::Duration;

use tokio::time::Instant;

/// How often the watcher passes changed objects to its tasks and updates the metrics.
pub const TICK: Duration = Duration::from_millis(500);

pub struct Schedule {
    last_turn: Instant,
    next_sweep: Instant,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Due {
    Wait(Duration),
    Poll,
    Sweep,
}

impl Schedule {
    pub fn new(now: Instant) -> Self {
        Self {
            last_turn: now,
            next_sweep: now,
        }
    }

    pub fn due(&mut self, now: Instant, poll_period: Option<Duration>) -> Due {
        let next = poll_period.map_or(self.next_sweep, |period| {
            self.next_sweep.min(self.last_turn + period)
        });
        if now < next {
            return Due::Wait(TICK.min(next - now));
        }
        self.last_turn = now;
        match poll_period {
            // If a full pass is due before the next poll, run it now instead of this poll, so that one AWS listing
            // serves both.
            Some(period) if now + period <= self.next_sweep => Due::Poll,
            _ => Due::Sweep,
        }
    }

    /// Schedules the next full pass for `time` after the start of the pass that has just ended.
    pub fn sweep_again_after(&mut self, time: Duration) {
        self.next_sweep = self.last_turn + time;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looks_fall_between_sweeps_and_the_last_gives_way_to_one() {
        for (poll_period, sweep_takes, expected) in [
            (None, 0, "S0 S30 S60"),
            (Some(10), 0, "S0 L10 L20 S30 L40 L50 S60"),
            (Some(12), 0, "S0 L12 S24 L36 S48 L60"),
            (Some(30), 0, "S0 S30 S60"),
            (Some(10), 45, "S0 S45"),
        ] {
            let start = Instant::now();
            let mut schedule = Schedule::new(start);
            let mut elapsed = Duration::ZERO;
            let mut turns = Vec::new();
            while elapsed <= Duration::from_mins(1) {
                match schedule.due(start + elapsed, poll_period.map(Duration::from_secs)) {
                    Due::Wait(time) => elapsed += time,
                    Due::Poll => turns.push(format!("L{}", elapsed.as_secs())),
                    Due::Sweep => {
                        turns.push(format!("S{}", elapsed.as_secs()));
                        elapsed += Duration::from_secs(sweep_takes);
                        schedule.sweep_again_after(Duration::from_secs(30));
                    }
                }
            }
            assert_eq!(turns.join(" "), expected);
        }
    }
}
