//! Keeps the agent's clock true to the time in which its container really ran.

use std::time::Duration;

use super::clock::Clock;
use crate::container::Container;
use crate::runtime::suspended_time;

/// A container may run for this long after its runner was suspended, since pausing it takes a moment.
const LONGEST_UNSUPERVISED: Duration = Duration::from_secs(3);

pub struct Timekeeper {
    /// The container's frozen time that the clock has accounted for.
    frozen: Duration,
    /// The runner's suspended time, and the container's frozen time, when they were last compared.
    compared: (Duration, Duration),
}

impl Timekeeper {
    pub fn new(container: &Container) -> Self {
        let frozen = container.frozen_time();
        Self { frozen, compared: (suspended_time(), frozen) }
    }

    /// Takes off the clock the time for which the container has reported being frozen since the last call.
    pub fn refund_freezes(&mut self, container: &Container, clock: &mut Clock) {
        let frozen = container.frozen_time();
        let seconds = clock.seconds() - (frozen - std::mem::replace(&mut self.frozen, frozen)).as_secs_f64();
        clock.rewind_to(seconds.max(0.0));
    }

    /// Accounts for a freeze during which the clock was already stopped.
    pub async fn skip_freezes(&mut self, container: &Container) {
        self.frozen = container.thawed().await;
    }

    /// Returns how long the container kept running while the runner was suspended, if that has just happened.
    pub async fn unsupervised_time(&mut self, container: &Container) -> Option<Duration> {
        let (suspended_before, frozen_before) = self.compared;
        let frozen_now = container.frozen_time();
        let suspended = suspended_time() - suspended_before;
        if suspended.is_zero() {
            // The guest's report of a freeze that was the runner's too cannot be here before the runner is.
            self.compared.1 = frozen_now;
            return None;
        }
        let frozen = container.thawed().await;
        self.compared = (suspended_before + suspended, frozen);
        Some(suspended.saturating_sub(frozen - frozen_before)).filter(|time| *time > LONGEST_UNSUPERVISED)
    }
}
