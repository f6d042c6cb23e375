//! Measures how long this process was suspended, as by Ctrl-Z or a scheduler.
//!
//! A thread of its own does that, because a trial's loop can also be late for reasons that an agent controls.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(500);
/// A shorter gap between two readings may only be a busy machine.
const SHORTEST_SUSPENSION: Duration = Duration::from_secs(2);

struct Meter {
    read_at: Instant,
    total: Duration,
}

static METER: LazyLock<Mutex<Meter>> = LazyLock::new(|| {
    let spawned = std::thread::Builder::new().name("suspension".into()).spawn(|| {
        loop {
            std::thread::sleep(INTERVAL);
            suspended_time();
        }
    });
    if let Err(error) = spawned {
        tracing::warn!(%error, "cannot start the thread that notices a suspension");
    }
    Mutex::new(Meter { read_at: Instant::now(), total: Duration::ZERO })
});

/// Returns the total time for which this process has been suspended, since the first call.
pub fn suspended_time() -> Duration {
    let mut meter = METER.lock().unwrap_or_else(PoisonError::into_inner);
    let gap = std::mem::replace(&mut meter.read_at, Instant::now()).elapsed();
    if gap >= SHORTEST_SUSPENSION {
        meter.total += gap;
    }
    meter.total
}
