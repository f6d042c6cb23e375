//! What is said of one record.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::domain::{Error, ErrorKind, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Holds,
    Regraded,
    Fails,
    /// Its task, a grant, the engine or the scorer was not to be had.
    Unchecked,
    /// A Harbor trial keeps no solution.
    Unverifiable,
    Unfinished,
    /// No corrected task was given for it.
    LeftOut,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub dir: String,
    pub outcome: Outcome,
    /// Why it has that outcome.
    pub reasons: Vec<String>,
    /// What the outcome rests on, besides the task's own files.
    pub notes: Vec<String>,
    pub task_path: Option<PathBuf>,
    /// As recorded.
    pub final_score: Option<f64>,
    /// As scored now.
    pub new_score: Option<f64>,
    pub tolerance: Option<f64>,
    #[serde(skip)]
    pub exit_code: u8,
}

impl Finding {
    pub(super) fn new(dir: &Path) -> Self {
        let (reasons, notes, task_path, final_score, new_score, tolerance) = Default::default();
        let dir = dir.to_string_lossy().into_owned();
        Self {
            dir,
            outcome: Outcome::Holds,
            reasons,
            notes,
            task_path,
            final_score,
            new_score,
            tolerance,
            exit_code: 0,
        }
    }

    pub(super) fn fail(&mut self, reason: String) {
        (self.outcome, self.exit_code) = (Outcome::Fails, 1);
        self.reasons.push(reason);
    }

    pub(super) fn fails(&self) -> bool {
        self.outcome == Outcome::Fails
    }

    /// Nothing makes a record that fails any better.
    pub(super) fn settle(&mut self, outcome: Outcome, reason: String) {
        if !self.fails() {
            self.outcome = outcome;
            self.reasons.push(reason);
        }
    }

    pub(super) fn give_up(&mut self, error: &Error) {
        self.settle(Outcome::Unchecked, error.to_string());
        if !self.fails() {
            self.exit_code = if error.kind() == ErrorKind::Usage { 2 } else { Status::of(error).exit_code() };
        }
    }
}
