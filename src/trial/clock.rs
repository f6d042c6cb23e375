//! The agent's time. It runs only while the agent can work, and not while this machine or process sleeps.

use std::time::{Duration, Instant};

/// The trial's loop reads the clock this often.
pub const TICK: Duration = Duration::from_millis(250);
/// A longer gap between two readings is taken for sleep.
const LONGEST_GAP: Duration = Duration::from_secs(2);

pub struct Clock {
    seconds: f64,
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

    pub fn seconds(&mut self) -> f64 {
        if let Some(read_at) = &mut self.read_at {
            self.seconds += std::mem::replace(read_at, Instant::now()).elapsed().min(LONGEST_GAP).as_secs_f64();
        }
        self.seconds
    }
}
