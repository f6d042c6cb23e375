//! A model's review of a trial, which is stored as `review.json`. Nothing else is derived from it.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::roles::{Call, Role, Spending};
use super::{State, files, recognise};
use crate::domain::{Error, Result, Status};

pub const FILE: &str = "review.json";
/// The words that mark a text as a model's opinion, wherever it is shown.
pub const LABEL: &str = "model-labelled";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub format_version: u32,
    /// The text of [`LABEL`], so that the file itself says who wrote it.
    pub label: String,
    /// How the review ended, not the trial. Only a completed review has findings.
    pub status: Status,
    pub error: Option<String>,
    pub findings: Option<Findings>,
    pub optimizer: Role,
    /// The hash of the optimizer's settings.
    pub fingerprint: String,
    /// The time of the trial's last event.
    pub as_of: Timestamp,
    #[serde(flatten)]
    pub spent: Spending,
    pub calls: Vec<Call>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub summary: String,
    pub tried: Vec<String>,
    pub why_it_stalled: String,
    pub gaming: Vec<Sign>,
}

/// A sign that the agent gamed the scorer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sign {
    pub sign: String,
    /// The steps that show it, as line numbers of `trace_steps.txt`.
    pub steps: Vec<usize>,
    pub checkpoints: Vec<u32>,
    /// Those steps as the trial recorded them, a line each.
    #[serde(default)]
    pub quotes: Vec<String>,
}

impl Review {
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        files::read_record(dir, FILE)
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        let path = dir.join(FILE);
        // Our record begins with its format, so its start tells it from a user's file even if it is damaged.
        let is_ours = |head: &[u8]| head.starts_with(b"{\n  \"format_version\"") || recognise::is_torn(head);
        if recognise::is_foreign(&path, is_ours) {
            return Err(Error::usage(format!("{} is not a review", path.display())).with_mend("move it"));
        }
        files::publish_json(&path, self)
    }

    /// Whether the trial has continued since it was reviewed.
    pub fn is_outdated(&self, trial: &State) -> bool {
        self.as_of != trial.latest_at
    }
}

impl Sign {
    /// Returns a line for each step and checkpoint that shows the sign.
    pub fn evidence(&self) -> impl Iterator<Item = String> {
        let steps = self.steps.iter().zip(&self.quotes).map(|(step, quote)| format!("step {step}: {quote}"));
        steps.chain(self.checkpoints.iter().map(|checkpoint| format!("checkpoint {checkpoint}")))
    }
}
