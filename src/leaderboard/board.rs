//! A leaderboard as plain values. `--json` prints them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Serialize, Serializer};

use crate::domain::{Anchors, Direction, Flag, InvalidCause, Spread, Status};
use crate::record::Summary;

#[derive(Debug, Clone, Serialize)]
pub struct Board {
    /// The total that decides the ranking. There is none if no two entrants completed a common task.
    pub ranked_by: Option<Measure>,
    /// The entrants, with the best first and those with no rank last.
    pub entrants: Vec<Entrant>,
    /// The tasks, sorted by label.
    pub tasks: Vec<BoardTask>,
    /// The pairs of entrants, each with the better placed one first.
    pub comparisons: Vec<Comparison>,
    /// What a reader should know, a sentence each.
    pub notes: Vec<String>,
    /// Every record that is unreadable or doubled.
    pub problems: Vec<Problem>,
    /// Every trial that was found or planned. `--rows trials` prints them.
    #[serde(skip)]
    pub trials: Vec<BoardTrial>,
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
    /// The place by the deciding total, or the rank before it unless all that are listed before are clearly ahead.
    pub rank: Option<usize>,
    /// Whether another entrant has the same rank.
    pub tied: bool,
    /// The mean of the normalised scores.
    pub mean: Option<Estimate>,
    /// The interquartile mean of the normalised scores.
    pub iqm: Option<Estimate>,
    pub mean_rank: Option<Estimate>,
    /// The pass@k on the pass/fail tasks, for k = 1, 2 and so on.
    pub pass_at_k: Vec<f64>,
    /// The mean number of turns of a trial. `tokens`, `agent_seconds` and `cost_usd` are such means too.
    pub turns: Option<f64>,
    pub tokens: Option<f64>,
    pub agent_seconds: Option<f64>,
    pub cost_usd: Option<f64>,
    pub completed: usize,
    /// The number of completed trials with nothing valid.
    pub nothing_valid: usize,
    /// The number of tasks for which a submitter has no entry.
    pub no_entry: usize,
    /// The labels of the tasks in the totals on which it has no result. With any, it has no rank.
    pub lacks: Vec<String>,
    /// Its result on the public data, if the board is a closed one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public: Option<PublicResult>,
    #[serde(skip)]
    pub is_submitter: bool,
    /// The number of trials that are not ranked, by cause.
    pub not_ranked: BTreeMap<TrialOutcome, usize>,
    pub scripted: bool,
    /// The number of agents that work together in each of its trials.
    pub team_size: u32,
    /// The number of completed trials that have each flag, sorted by the flags' names.
    #[serde(serialize_with = "as_map")]
    pub flags: Vec<(Flag, usize)>,
}

/// How an entrant's chosen entries did on the public data.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct PublicResult {
    pub rank: Option<usize>,
    pub tied: bool,
    /// The mean of the normalised scores.
    pub mean: Option<f64>,
    /// The number of places that the entrant rose on the private data. A fall is negative.
    pub rank_change: Option<i64>,
}

impl PublicResult {
    pub fn show_rank(&self) -> String {
        show_rank(self.rank, self.tied)
    }

    pub fn show_change(&self) -> Option<String> {
        self.rank_change.map(|change| if change == 0 { "0".into() } else { format!("{change:+}") })
    }
}

fn show_rank(rank: Option<usize>, is_tied: bool) -> String {
    rank.map_or("-".into(), |rank| format!("{rank}{}", if is_tied { "=" } else { "" }))
}

impl Entrant {
    pub fn show_rank(&self) -> String {
        show_rank(self.rank, self.tied)
    }

    /// Whether it has a result on every task in the totals.
    pub fn is_complete(&self) -> bool {
        self.completed > 0 && self.lacks.is_empty()
    }

    /// Returns the words that mark a team, unless its name has them.
    pub fn team_mark(&self) -> Option<String> {
        Some(format!("team of {}", self.team_size)).filter(|mark| self.team_size > 1 && !self.name.contains(mark))
    }
}

fn as_map<S: Serializer>(pairs: &[(Flag, usize)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().copied())
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    /// The ends of the 95% interval. Only a mean has one, and only if every task has repeats and some of them differ.
    pub interval: Option<[f64; 2]>,
}

/// One task, with those of its trials that ran under equal conditions. A task can thus be listed several times.
#[derive(Debug, Clone, Serialize)]
pub struct BoardTask {
    /// The name, and what sets this pool apart if the task has several.
    pub label: String,
    pub name: String,
    pub hash: String,
    #[serde(skip)]
    pub direction: Direction,
    pub pass_fail: bool,
    pub seed_score: Option<f64>,
    pub reference_score: Option<f64>,
    pub anchors: Option<Anchors>,
    /// Whether the task enters the totals, in which case every ranked entrant has a result on it.
    pub in_totals: bool,
    /// A cell for each entrant, in the order of [`Board::entrants`].
    pub cells: Vec<Cell>,
}

/// One entrant's trials of one task.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Cell {
    pub entrant: String,
    /// The final scores, worst first. `None` stands for a trial with nothing valid.
    pub scores: Vec<Option<f64>>,
    pub mean: Option<f64>,
    /// The sample standard deviation of the scores behind the mean, if there are several.
    pub deviation: Option<f64>,
    pub normalised: Option<f64>,
    /// Whether a submitter has no entry for the task. Its one score is then `None`.
    pub no_entry: bool,
    /// Why its entry has nothing valid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invalid_cause: Option<InvalidCause>,
    /// The spread of the scorings, if its one score is their mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,
    /// Its entry's score on the public data, if the board is a closed one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_score: Option<f64>,
    /// The entrant's expected place when one trial of each entrant is drawn.
    pub rank: Option<f64>,
    pub not_ranked: BTreeMap<TrialOutcome, usize>,
    /// The indices of its trials in [`Board::trials`], ranked or not.
    #[serde(skip)]
    pub trials: Vec<usize>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Comparison {
    pub entrant: String,
    pub other: String,
    /// The probability that a trial of `entrant` beats one of `other` on the same task. A tie counts half.
    pub probability_of_improvement: Estimate,
    /// Whether `entrant` leads `other` by more than noise explains.
    pub clearly_ahead: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Problem {
    pub path: String,
    pub cause: TrialOutcome,
    pub detail: String,
}

#[derive(Debug, Clone)]
pub struct BoardTrial {
    pub path: PathBuf,
    /// The entrant's name. Like the task's, it is unknown for an unreadable run outside a sweep.
    pub entrant: Option<String>,
    pub task: Option<String>,
    pub repeat: Option<u32>,
    pub outcome: TrialOutcome,
    pub normalised: Option<f64>,
    /// Its score on the public data, if the board is a closed one.
    pub public_score: Option<f64>,
    /// The summary, unless the trial is missing or unreadable.
    pub summary: Option<Box<Summary>>,
}

impl BoardTrial {
    /// Returns the summary, if the trial's score counts.
    pub fn ranked(&self) -> Option<&Summary> {
        self.summary.as_deref().filter(|_| self.outcome.is_ranked())
    }
}

/// A trial's status, or the reason why the leaderboard does not go by it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TrialOutcome {
    Status(Status),
    /// A sweep plans the trial, and it has not begun.
    Missing,
    Unreadable,
    /// The run is a copy of another.
    Doubled,
    /// `--require-sealed` refuses the score.
    NotSealed,
}

impl TrialOutcome {
    pub fn is_ranked(self) -> bool {
        self == Self::Status(Status::Completed)
    }
}

impl fmt::Display for TrialOutcome {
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

impl Serialize for TrialOutcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
