//! Measures how long the container was frozen, by `docker pause` or with its whole machine.

use std::fs;
use std::time::{Duration, Instant};

/// The relay waits no longer than this, so that a much longer wait shows a freeze.
pub const LONGEST_WAIT: Duration = Duration::from_millis(250);
/// A wait that is late by less than this is not reported.
const TOLERANCE: Duration = Duration::from_millis(400);

pub struct FreezeMeter {
    /// The time that this process had spent waiting for a processor, and when that was read.
    run_delay: (Duration, Instant),
}

impl FreezeMeter {
    pub fn new() -> Self {
        Self { run_delay: (run_delay(), Instant::now()) }
    }

    /// Takes the length of a wait that has just ended, and returns how much of it was a freeze.
    pub fn after_wait(&mut self, waited: Duration) -> Option<Duration> {
        if self.run_delay.1.elapsed() < LONGEST_WAIT {
            return None;
        }
        let before = std::mem::replace(&mut self.run_delay, (run_delay(), Instant::now())).0;
        frozen_part(waited, self.run_delay.0.saturating_sub(before))
    }
}

/// Time spent waiting for a processor is no freeze, or an agent could stop its clock by keeping this process from running.
fn frozen_part(waited: Duration, run_delay: Duration) -> Option<Duration> {
    let idle = waited.saturating_sub(run_delay);
    // The freeze began at some point of the ordinary wait, and on average in its middle.
    (idle > LONGEST_WAIT + TOLERANCE).then(|| idle - LONGEST_WAIT / 2)
}

fn run_delay() -> Duration {
    let stats = fs::read_to_string("/proc/self/schedstat").unwrap_or_default();
    Duration::from_nanos(stats.split(' ').nth(1).and_then(|nanoseconds| nanoseconds.parse().ok()).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_wake_is_a_freeze_unless_the_processors_were_busy() {
        let part = |waited, delay| frozen_part(Duration::from_millis(waited), Duration::from_millis(delay));
        assert_eq!(part(5125, 0), Some(Duration::from_secs(5)));
        assert_eq!([part(600, 0), part(5125, 4900)], [None, None]);
    }
}
