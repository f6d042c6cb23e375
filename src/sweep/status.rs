//! What a running sweep reports to its caller.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::domain::Status;
use crate::record::Summary;

/// The progress of the trials that one command selected. `sweep --json` prints it.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct SweepStatus {
    pub total: usize,
    pub completed: usize,
    /// The number of trials that are running, in this process or in another.
    pub running: usize,
    /// The number of trials that are yet to be started or resumed.
    pub pending: usize,
    /// For each cause, the number of trials that this command gave up, or did not start because another had failed.
    pub failed: BTreeMap<Status, usize>,
    /// The first error message for each cause.
    pub errors: BTreeMap<Status, String>,
    /// For each CLI that has met a usage limit, the time when it ends.
    pub waiting: BTreeMap<String, Timestamp>,
    /// The estimated time left: the longest wait, and then the remaining trials at the rate so far.
    pub seconds_left: Option<u64>,
    /// Whether this worker did work that a restart would keep. It is set when the sweep returns.
    #[serde(skip)]
    pub has_advanced: bool,
}

impl SweepStatus {
    /// Returns the number of trials that have not completed.
    pub fn missing(&self) -> usize {
        self.total - self.completed
    }

    /// Sets `seconds_left`, given that `completed` trials took `elapsed`.
    pub(super) fn estimate_time_left(&mut self, completed: usize, elapsed: Duration, now: Timestamp) {
        let wait = self.waiting.values().max().map(|until| until.duration_since(now).as_secs().max(0));
        let work = elapsed.saturating_mul((self.running + self.pending) as u32).checked_div(completed as u32);
        self.seconds_left = work.map(|work| work.as_secs() + wait.unwrap_or(0).unsigned_abs());
    }
}

pub enum SweepEvent<'a> {
    /// A trial has ended. It may still be resumed.
    TrialEnded { path: &'a str, summary: &'a Summary },
    /// Something delays or stops several trials.
    Warning(String),
    /// The progress is reported at regular intervals, and at the end.
    Status(&'a SweepStatus),
}

/// A callback that receives a sweep's events.
pub type SweepEventSink = Arc<dyn Fn(SweepEvent) + Send + Sync>;
