//! The agent's clock, which runs only while the agent can work. It stands still while the machine sleeps.

use std::time::Duration;

use tokio::time::Instant;

/// The loop that follows an agent reads the clock this often.
pub const TICK: Duration = Duration::from_millis(250);

pub struct Clock {
    seconds: f64,
    /// The time of the last reading, while the clock runs.
    read_at: Option<Instant>,
}

impl Clock {
    pub fn stopped_at(seconds: f64) -> Self {
        Self { seconds, read_at: None }
    }

    pub fn start(&mut self) {
        self.read_at.get_or_insert_with(Instant::now);
    }

    pub fn stop(&mut self) {
        self.seconds();
        self.read_at = None;
    }

    /// Sets the clock back to an earlier reading, and leaves it running or stopped.
    pub fn rewind_to(&mut self, seconds: f64) {
        self.seconds = self.seconds().min(seconds);
    }

    /// Takes off the clock a time in which the agent could not work. It does nothing while the clock is stopped.
    pub fn refund(&mut self, time: Duration) {
        if self.read_at.is_some() {
            self.seconds = (self.seconds() - time.as_secs_f64()).max(0.0);
        }
    }

    pub fn seconds(&mut self) -> f64 {
        if let Some(read_at) = &mut self.read_at {
            self.seconds += std::mem::replace(read_at, Instant::now()).elapsed().as_secs_f64();
        }
        self.seconds
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_the_time_between_start_and_stop_counts() {
        let mut clock = Clock::stopped_at(10.0);
        advance(TICK).await;
        clock.start();
        advance(4 * TICK).await;
        clock.stop();
        advance(TICK).await;
        assert_eq!(clock.seconds(), 11.0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_rewound_clock_keeps_running() {
        let mut clock = Clock::stopped_at(0.0);
        clock.start();
        advance(4 * TICK).await;
        clock.rewind_to(0.25);
        advance(TICK).await;
        assert_eq!(clock.seconds(), 0.5);
    }
}
