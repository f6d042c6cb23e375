//! All that a page shows, as plain data that is already cut to the page's limits.

pub mod live;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::domain::{Direction, Flag, InvalidCause, Spread, Status, Verdict, text};
pub use crate::leaderboard::names::short_name;
use crate::leaderboard::{Comparison, Entrant, Measure, Problem, TrialOutcome};
use crate::record::roles::Role;
use crate::record::tuning::{RoleSpending, Round};
use crate::record::{Moment, Summary};

#[derive(Debug, Serialize)]
pub struct Page {
    pub title: String,
    pub content: Content,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Content {
    Trial { trial: Box<TrialDetails>, curve: Curve },
    Board(Box<BoardPage>),
    Tuning(Box<TuningPage>),
}

/// The part of a list that is shown, and the number of items that are not.
#[derive(Debug, Serialize)]
pub struct Shown<T> {
    pub items: Vec<T>,
    pub omitted: usize,
}

impl<T> Shown<T> {
    /// Keeps the first `limit` items. The others are counted, but never computed.
    pub fn first(all: impl ExactSizeIterator<Item = T>, limit: usize) -> Self {
        Self { omitted: all.len().saturating_sub(limit), items: all.take(limit).collect() }
    }
}

/// The printable start of a text, and the number of characters that are not shown.
#[derive(Debug, Serialize)]
pub struct Excerpt {
    pub text: String,
    pub omitted: usize,
}

impl Excerpt {
    pub fn new(whole: &str, limit: usize) -> Self {
        let whole = text::printable(whole);
        Self { text: text::head(&whole, limit), omitted: whole.chars().count().saturating_sub(limit) }
    }
}

/// The result of one scoring.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Score {
    Valid(f64),
    Invalid,
}

impl From<&Verdict> for Score {
    fn from(verdict: &Verdict) -> Self {
        verdict.valid_score().map_or(Self::Invalid, Self::Valid)
    }
}

/// One trial, as its event log tells it.
#[derive(Debug, Serialize)]
pub struct TrialDetails {
    pub summary: Summary,
    pub started_at: Timestamp,
    pub error: Option<Excerpt>,
    pub command: Option<Excerpt>,
    /// Each flag with the reason for it.
    pub flags: Vec<(Flag, String)>,
    pub review: Option<ReviewFile>,
    /// The result of a Harbor task's tests.
    pub tests: Option<Scoring>,
    pub checkpoints: Shown<Checkpoint>,
    /// The latest steps.
    pub steps: Shown<TrialStep>,
}

#[derive(Debug, Serialize)]
pub struct Scoring {
    pub score: Score,
    pub metrics: Shown<(String, Option<f64>)>,
    pub feedback: Excerpt,
}

#[derive(Debug, Serialize)]
pub struct Checkpoint {
    pub number: u32,
    /// The agent's time when the version was captured.
    pub seconds: f64,
    /// The number of steps that the agent had taken by then.
    pub steps_before: usize,
    /// The member of a team that made it.
    pub member: Option<u32>,
    pub is_best: bool,
    pub scoring: Option<Scoring>,
    /// The score in a fresh container, if the checkpoint was confirmed.
    pub confirmation: Option<Score>,
    /// The earlier checkpoint that `diff` starts from.
    pub compared_with: Option<u32>,
    /// The changes, unless the stored solution is missing or no longer has its hash.
    pub diff: Option<Diff>,
    /// Whether the changes and the feedback are left out, because they would show an entrant's source.
    pub is_source_withheld: bool,
}

#[derive(Debug, Serialize)]
pub struct Diff {
    /// The number of added lines, those that are not shown included.
    pub added: usize,
    /// The number of removed lines, those that are not shown included.
    pub removed: usize,
    pub lines: Shown<(DiffLine, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffLine {
    /// The name of a file, the header of a hunk, or the reason why a file is not shown.
    Heading,
    Added,
    Removed,
    Unchanged,
}

#[derive(Debug, Serialize)]
pub struct TrialStep {
    pub turn: u32,
    pub kind: &'static str,
    pub text: Excerpt,
}

/// What a trial's `review.json` holds.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewFile {
    Unreadable,
    Read(Box<TrialReview>),
}

#[derive(Debug, Serialize)]
pub struct TrialReview {
    pub reviewer: Role,
    /// Whether the trial has continued since it was reviewed.
    pub is_outdated: bool,
    pub status: Status,
    pub error: Excerpt,
    pub findings: Option<ReviewFindings>,
}

#[derive(Debug, Serialize)]
pub struct ReviewFindings {
    pub summary: String,
    pub tried: Shown<String>,
    pub why_it_stalled: String,
    /// Each sign of gaming with its evidence.
    pub gaming: Shown<(String, Excerpt)>,
}

/// One trial's best score so far.
#[derive(Debug, Clone, Serialize)]
pub struct Curve {
    pub direction: Direction,
    /// The improvements. A trial with no valid version has none, and still counts in a median.
    pub points: Vec<(Moment, f64)>,
    pub end: Moment,
}

/// The page of a sweep, or of any other set of runs.
#[derive(Debug, Serialize)]
pub struct BoardPage {
    pub ranking: Ranking,
    pub grid: Grid,
    pub progress: Progress,
    pub trials: TrialList,
}

#[derive(Debug, Serialize)]
pub struct Ranking {
    pub ranked_by: Option<Measure>,
    pub entrants: Vec<Entrant>,
    pub tasks: usize,
    /// The number of tasks that enter the measure which decides the ranking.
    pub counted_tasks: usize,
    pub trials: usize,
    pub not_ranked: BTreeMap<TrialOutcome, usize>,
    pub notes: Shown<String>,
    pub comparisons: Shown<Comparison>,
}

/// The table with a row for each task and a column for each entrant.
#[derive(Debug, Serialize)]
pub struct Grid {
    pub entrants: Vec<String>,
    pub rows: Shown<GridRow>,
}

#[derive(Debug, Serialize)]
pub struct GridRow {
    /// The whole label, of which `task` is the short form.
    pub label: String,
    pub task: String,
    pub direction: Direction,
    pub in_totals: bool,
    pub seed_score: Option<f64>,
    pub reference_score: Option<f64>,
    pub cells: Vec<GridCell>,
}

#[derive(Debug, Serialize)]
pub struct GridCell {
    /// The mean final score. A cell with no valid score has none, so that a failure never looks like a result.
    pub mean: Option<f64>,
    /// The lowest and the highest valid score, if there are at least two.
    pub range: Option<[f64; 2]>,
    /// The entry's score on the public data, if the board is a closed one.
    pub public_score: Option<f64>,
    pub spread: Option<Spread>,
    /// Whether any trial of the cell is ranked.
    pub has_result: bool,
    pub marks: CellMarks,
}

/// What a reader should know about one entrant's trials of one task.
#[derive(Debug, Serialize)]
pub struct CellMarks {
    pub scripted: bool,
    /// The number of trials with a flag that has no mark of its own.
    pub flagged: usize,
    pub nothing_valid: usize,
    pub invalid_cause: Option<InvalidCause>,
    pub no_entry: bool,
    pub not_ranked: BTreeMap<TrialOutcome, usize>,
}

/// The plots of the best score so far, one for each task that has a valid score.
#[derive(Debug, Serialize)]
pub struct Progress {
    pub plots: Vec<TaskPlot>,
    pub omitted_tasks: usize,
    pub omitted_entrants: usize,
}

#[derive(Debug, Serialize)]
pub struct TaskPlot {
    pub task: String,
    pub series: Vec<Series>,
}

/// The curves of one entrant's ranked trials of one task.
#[derive(Debug, Serialize)]
pub struct Series {
    /// The entrant's index in the ranking, which chooses the colour and the dashes.
    pub entrant: usize,
    pub curves: Vec<Curve>,
}

#[derive(Debug, Serialize)]
pub struct TrialList {
    pub problems: Shown<Problem>,
    pub groups: Shown<TrialGroup>,
}

/// The trials of one cell of the grid.
#[derive(Debug, Serialize)]
pub struct TrialGroup {
    pub row: usize,
    pub column: usize,
    pub task: String,
    pub entrant: String,
    pub marks: CellMarks,
    pub trials: Shown<ListedTrial>,
}

#[derive(Debug, Serialize)]
pub struct ListedTrial {
    pub name: String,
    pub outcome: TrialOutcome,
    /// The final score, if the trial is ranked and has something valid.
    pub valid_score: Option<f64>,
    pub agent_seconds: Option<f64>,
    pub flags: Vec<Flag>,
    pub signs_of_gaming: usize,
    /// The details, if the trial's event log can be read.
    pub details: Option<TrialDetails>,
}

#[derive(Debug, Serialize)]
pub struct TuningPage {
    pub status: Status,
    pub error: Option<Excerpt>,
    pub baseline_score: Option<f64>,
    pub best_score: Option<f64>,
    pub target: RoleSpending,
    pub optimizer: RoleSpending,
    pub rounds: Vec<TuningRound>,
    pub best_skill: Option<Excerpt>,
    /// The grid and the list of the trials, once the first trial is planned.
    pub trials: Option<(Grid, TrialList)>,
}

#[derive(Debug, Serialize)]
pub struct TuningRound {
    /// The stored round, without its explanation and proposal, which follow in their cut forms.
    pub round: Round,
    pub explanation: Excerpt,
    pub proposal: Option<RoundProposal>,
    pub tasks: Shown<RoundTask>,
    /// The latest failed calls of the optimizer, each with its error and its reply.
    pub failed_calls: Shown<(String, Option<Excerpt>)>,
}

#[derive(Debug, Serialize)]
pub struct RoundProposal {
    pub reasoning: String,
    /// The text that each edit removes, and the text that it adds.
    pub edits: Shown<(Excerpt, Excerpt)>,
}

#[derive(Debug, Serialize)]
pub struct RoundTask {
    pub name: String,
    pub is_held_out: bool,
    pub completed: usize,
    pub trials: usize,
    pub mean_final_score: Option<f64>,
    pub normalised: Option<f64>,
}
