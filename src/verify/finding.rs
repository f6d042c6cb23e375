//! The result of checking one record.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::domain::{Error, ErrorKind, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum VerifyOutcome {
    Holds,
    Regraded,
    Fails,
    /// The task or a grant was missing, or the engine or the scorer failed.
    Unchecked,
    /// The record is a Harbor trial's, which keeps no solution to score again.
    Unverifiable,
    Unfinished,
    /// No corrected task was given for the record.
    LeftOut,
}

/// What checking one record found. `verify --json` prints one for each record.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub dir: String,
    pub outcome: VerifyOutcome,
    /// The reasons for the outcome.
    pub reasons: Vec<String>,
    /// What the outcome rests on, besides the task's own files.
    pub notes: Vec<String>,
    pub task_path: Option<PathBuf>,
    /// The final score in the record.
    pub final_score: Option<f64>,
    /// The final score from the fresh scoring.
    pub new_score: Option<f64>,
    pub tolerance: Option<f64>,
    #[serde(skip)]
    pub exit_code: u8,
}

impl Finding {
    /// Starts a finding, which holds until a check says otherwise.
    pub(super) fn new(dir: &Path) -> Self {
        Self {
            dir: dir.to_string_lossy().into_owned(),
            outcome: VerifyOutcome::Holds,
            reasons: Vec::new(),
            notes: Vec::new(),
            task_path: None,
            final_score: None,
            new_score: None,
            tolerance: None,
            exit_code: 0,
        }
    }

    pub(super) fn fail(&mut self, reason: String) {
        self.outcome = VerifyOutcome::Fails;
        self.exit_code = 1;
        self.reasons.push(reason);
    }

    pub(super) fn fails(&self) -> bool {
        self.outcome == VerifyOutcome::Fails
    }

    /// Sets the outcome, unless the record has failed, since no later outcome may hide a failure.
    pub(super) fn conclude(&mut self, outcome: VerifyOutcome, reason: String) {
        if !self.fails() {
            self.outcome = outcome;
            self.reasons.push(reason);
        }
    }

    /// Marks the record as unchecked because of `error`, unless it has failed.
    pub(super) fn leave_unchecked(&mut self, error: &Error) {
        self.conclude(VerifyOutcome::Unchecked, error.to_string());
        if !self.fails() {
            self.exit_code = if error.kind() == ErrorKind::Usage { 2 } else { Status::of(error).exit_code() };
        }
    }
}
