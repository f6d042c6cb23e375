//! How far a sweep has come.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::domain::Status;
use crate::record::Summary;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct SweepStatus {
    pub total: usize,
    pub completed: usize,
    /// Here, or in another process.
    pub running: usize,
    /// Not yet started, or to be resumed.
    pub pending: usize,
    /// Those that this command has given up on, or not started because of another's failure.
    pub failed: BTreeMap<Status, usize>,
    /// The first message for each cause.
    pub errors: BTreeMap<Status, String>,
    /// For each CLI that has met a usage limit, when that ends.
    pub waiting: BTreeMap<String, Timestamp>,
    /// At the pace so far, after the waits.
    pub seconds_left: Option<u64>,
    /// This worker has done something that need not be done again.
    #[serde(skip)]
    pub has_advanced: bool,
}

impl SweepStatus {
    pub fn missing(&self) -> usize {
        self.total - self.completed
    }

    /// Sets `seconds_left`, given that `done` trials took `time`.
    pub(super) fn estimate(&mut self, done: u32, time: Duration) {
        let wait = self.waiting.values().max().map(|until| until.duration_since(Timestamp::now()).as_secs().max(0));
        let work = time.saturating_mul((self.running + self.pending) as u32).checked_div(done);
        self.seconds_left = work.map(|work| work.as_secs() + wait.unwrap_or(0).unsigned_abs());
    }
}

pub enum SweepEvent<'a> {
    /// A trial has ended, perhaps to be resumed.
    Ended {
        path: &'a str,
        summary: &'a Summary,
    },
    /// Something holds up or stops several trials.
    Trouble(String),
    SweepStatus(&'a SweepStatus),
}

pub type SweepEventSink = Arc<dyn Fn(SweepEvent) + Send + Sync>;
