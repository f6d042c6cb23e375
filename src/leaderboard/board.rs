//! A leaderboard as plain values. `--json` prints them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Serialize, Serializer};

use crate::domain::Status;
use crate::record::Summary;

#[derive(Debug, Clone, Serialize)]
pub struct Board {
    /// `None` if no task was completed by every entrant.
    pub ranked_by: Option<Measure>,
    /// The best first, and those with no rank last.
    pub entrants: Vec<Entrant>,
    /// By label.
    pub tasks: Vec<Task>,
    /// The better placed of each pair comes first.
    pub comparisons: Vec<Comparison>,
    /// What a reader should know, a sentence each.
    pub notes: Vec<String>,
    /// Every record that is unreadable or doubled.
    pub problems: Vec<Problem>,
    /// All that were found or planned. `--rows trials` prints them.
    #[serde(skip)]
    pub trials: Vec<Trial>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Mean,
    MeanRank,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Entrant {
    pub name: String,
    /// One more than the number of entrants that are clearly ahead.
    pub rank: Option<usize>,
    /// Another has the same rank.
    pub tied: bool,
    /// Of the normalised scores, as is the interquartile mean.
    pub mean: Option<Estimate>,
    pub iqm: Option<Estimate>,
    pub mean_rank: Option<Estimate>,
    /// For k = 1, 2, …, on the pass/fail tasks.
    pub pass_at_k: Vec<f64>,
    /// Means for one trial, as are the next three.
    pub turns: Option<f64>,
    pub tokens: Option<f64>,
    pub agent_seconds: Option<f64>,
    pub cost_usd: Option<f64>,
    pub completed: usize,
    /// The completed trials with nothing valid, and the tasks with no submission.
    pub nothing_valid: usize,
    /// Its other trials, by cause.
    pub not_ranked: BTreeMap<Outcome, usize>,
    pub scripted: bool,
    /// How many of its completed trials have each flag.
    pub flags: BTreeMap<String, usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    /// 95%, low and high. `None` if some task has a single trial.
    pub interval: Option<[f64; 2]>,
}

/// The trials of one task that may be pooled.
#[derive(Debug, Clone, Serialize)]
pub struct Task {
    /// The name, and what sets this pool apart if the task has several.
    pub label: String,
    pub name: String,
    pub hash: String,
    pub pass_fail: bool,
    pub seed_score: Option<f64>,
    pub reference_score: Option<f64>,
    /// The scores that are normalised to 0 and 1.
    pub anchors: Option<[f64; 2]>,
    /// Every ranked entrant completed it.
    pub in_totals: bool,
    /// One for each entrant, in their order.
    pub cells: Vec<Cell>,
}

/// One entrant on one task.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Cell {
    pub entrant: String,
    /// The final scores, lowest first; `None` for nothing valid.
    pub scores: Vec<Option<f64>>,
    pub mean: Option<f64>,
    pub normalised: Option<f64>,
    /// Its expected place when one trial of each entrant is drawn.
    pub rank: Option<f64>,
    pub not_ranked: BTreeMap<Outcome, usize>,
    /// Places in [`Board::trials`], ranked or not.
    #[serde(skip)]
    pub trials: Vec<usize>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Comparison {
    pub entrant: String,
    pub other: String,
    /// That a trial of `entrant` beats one of `other` on the same task. A tie counts half.
    pub probability_of_improvement: Estimate,
}

#[derive(Debug, Clone, Serialize)]
pub struct Problem {
    pub path: String,
    pub cause: Outcome,
    pub detail: String,
}

#[derive(Debug, Clone)]
pub struct Trial {
    pub path: PathBuf,
    /// Unknown, like the task's name, for an unreadable run outside a sweep.
    pub entrant: Option<String>,
    pub task: Option<String>,
    pub repeat: Option<u32>,
    pub outcome: Outcome,
    pub normalised: Option<f64>,
    /// `None` if it is missing or unreadable.
    pub summary: Option<Box<Summary>>,
}

impl Trial {
    /// Its summary, if its score counts.
    pub fn ranked(&self) -> Option<&Summary> {
        self.summary.as_deref().filter(|_| self.outcome.is_ranked())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Status(Status),
    /// A sweep plans it, and it has not begun.
    Missing,
    Unreadable,
    /// A copy of another run.
    Doubled,
    /// Refused by `--require-sealed`.
    NotSealed,
}

impl Outcome {
    pub fn is_ranked(self) -> bool {
        self == Self::Status(Status::Completed)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => status.fmt(f),
            Self::Missing => f.pad("missing"),
            Self::Unreadable => f.pad("unreadable"),
            Self::Doubled => f.pad("doubled"),
            Self::NotSealed => f.pad("not_sealed"),
        }
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
