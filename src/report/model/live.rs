//! What the live pages show beside the parts that they share with the report.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Curve, Grid, Progress, Ranking, Shown, TrialDetails, TuningPage};
use crate::domain::Flag;
use crate::leaderboard::{Entrant, Problem, TrialOutcome};
use crate::report::address::{Filter, TrialAddress};

pub struct Overview {
    pub tuning: Option<TuningPage>,
    pub ranking: Ranking,
    pub grid: Grid,
    pub problems: Shown<Problem>,
    pub running: Shown<TrialRow>,
    /// The plots of the running trials. Like the next, they are `None` if there are too many trials.
    pub running_progress: Option<Progress>,
    pub progress: Option<Progress>,
}

/// One page of the trials that a filter selects.
pub struct TrialTable {
    pub filter: Filter,
    /// The values that the filter offers.
    pub tasks: Vec<String>,
    pub entrants: Vec<Entrant>,
    pub outcomes: BTreeSet<TrialOutcome>,
    pub matches: usize,
    pub page: usize,
    pub pages: usize,
    pub rows: Vec<TrialRow>,
    /// The plots of the selected trials, if they are of one task.
    pub progress: Option<Progress>,
}

pub struct TrialRow {
    /// The path in its address, unless it has no readable record.
    pub path: Option<String>,
    pub task: String,
    pub entrant: String,
    pub name: String,
    pub outcome: TrialOutcome,
    /// The final score, if the trial is ranked and has something valid.
    pub valid_score: Option<f64>,
    /// The best score of a trial that is running.
    pub best_so_far: Option<f64>,
    pub agent_seconds: Option<f64>,
    pub started_at: Option<Timestamp>,
    pub flags: Vec<Flag>,
    pub ending: Option<String>,
}

pub struct LiveTrial {
    pub title: String,
    pub address: TrialAddress,
    pub details: TrialDetails,
    pub curve: Curve,
    /// The number of checkpoints, shown or not.
    pub checkpoints: usize,
}
