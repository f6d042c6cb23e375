//! Reads the trials of a leaderboard. Each event log is read once, for the trial's entry in the list and for its curve.

use std::collections::BTreeMap;

use super::trial;
use crate::domain::Flag;
use crate::leaderboard::{Board, BoardTask, BoardTrial, Cell, Measure};
use crate::record::review::Review;
use crate::record::{History, Summary};
use crate::report::limits::{self, TrialLimits};
use crate::report::model::{
    BoardPage, CellMarks, Curve, Grid, GridCell, GridRow, ListedTrial, Progress, Ranking, Series, Shown, TaskPlot,
    TrialGroup, TrialList, short_name,
};

/// The curves of the plotted trials, by their indices on the board.
type Curves = BTreeMap<usize, Curve>;

pub fn page(board: &Board, with_source: bool) -> BoardPage {
    let (trials, curves) = trials(board, with_source);
    let progress = progress(board, &curves, [board.tasks.len(), board.entrants.len()]);
    BoardPage { ranking: ranking(board), grid: grid(board), progress, trials }
}

pub fn ranking(board: &Board) -> Ranking {
    let mut not_ranked = BTreeMap::new();
    for trial in board.trials.iter().filter(|trial| !trial.outcome.is_ranked()) {
        *not_ranked.entry(trial.outcome).or_default() += 1;
    }
    let by_rank = board.ranked_by == Some(Measure::MeanRank);
    Ranking {
        ranked_by: board.ranked_by,
        entrants: board.entrants.clone(),
        tasks: board.tasks.len(),
        counted_tasks: board.tasks.iter().filter(|task| task.in_totals && (by_rank || task.anchors.is_some())).count(),
        trials: board.trials.len(),
        not_ranked,
        notes: Shown::first(board.notes.iter().cloned(), limits::NOTES),
        comparisons: Shown::first(board.comparisons.iter().cloned(), limits::COMPARISONS),
    }
}

pub fn grid(board: &Board) -> Grid {
    let row = |task: &BoardTask| GridRow {
        label: task.label.clone(),
        task: short_name(&task.label),
        direction: task.direction,
        in_totals: task.in_totals,
        seed_score: task.seed_score,
        reference_score: task.reference_score,
        cells: task.cells.iter().map(|cell| grid_cell(board, cell)).collect(),
    };
    Grid {
        entrants: board.entrants.iter().map(|entrant| short_name(&entrant.name)).collect(),
        rows: Shown::first(board.tasks.iter().map(row), (limits::GRID_CELLS / board.entrants.len().max(1)).max(1)),
    }
}

fn grid_cell(board: &Board, cell: &Cell) -> GridCell {
    let valid: Vec<f64> = cell.scores.iter().flatten().copied().collect();
    GridCell {
        mean: cell.mean.filter(|_| !valid.is_empty()),
        range: match valid[..] {
            [worst, .., best] => Some([worst.min(best), worst.max(best)]),
            _ => None,
        },
        public_score: cell.public_score,
        spread: cell.spread,
        has_result: !cell.scores.is_empty(),
        marks: marks(board, cell),
    }
}

fn marks(board: &Board, cell: &Cell) -> CellMarks {
    let summaries = cell.trials.iter().filter_map(|index| board.trials[*index].summary.as_deref());
    let scored: Vec<_> = summaries.filter(|summary| summary.is_completed()).collect();
    CellMarks {
        scripted: scored.iter().any(|summary| summary.has(Flag::Scripted)),
        flagged: scored.iter().filter(|summary| summary.flags.iter().any(|flag| !flag.has_own_mark())).count(),
        nothing_valid: cell.scores.iter().filter(|score| score.is_none() && !cell.no_entry).count(),
        invalid_cause: cell.invalid_cause,
        no_entry: cell.no_entry,
        not_ranked: cell.not_ranked.clone(),
    }
}

/// Plots the trials that have a curve. `tasks` and `entrants` count those that were to be plotted.
pub fn progress(board: &Board, curves: &Curves, [tasks, entrants]: [usize; 2]) -> Progress {
    let is_read = |index: &usize| curves.contains_key(index);
    let plot = |task: &BoardTask| {
        let cells = task.cells.iter().enumerate().filter(|(_, cell)| cell.trials.iter().any(is_read));
        let series = cells.take(limits::PLOTTED_ENTRANTS).map(|(entrant, cell)| Series {
            entrant,
            curves: cell.trials.iter().filter_map(|index| curves.get(index).cloned()).collect(),
        });
        let has_a_score = |series: &Series| series.curves.iter().any(|curve| !curve.points.is_empty());
        let series: Vec<_> = series.filter(has_a_score).collect();
        (!series.is_empty()).then(|| TaskPlot { task: short_name(&task.label), series })
    };
    Progress {
        plots: board.tasks.iter().filter_map(plot).take(limits::PLOTTED_TASKS).collect(),
        omitted_tasks: tasks.saturating_sub(limits::PLOTTED_TASKS),
        omitted_entrants: entrants.saturating_sub(limits::PLOTTED_ENTRANTS),
    }
}

fn trials(board: &Board, with_source: bool) -> (TrialList, Curves) {
    let mut cells = Vec::new();
    for (row, task) in board.tasks.iter().enumerate() {
        let with_trials = task.cells.iter().enumerate().filter(|(_, cell)| !cell.trials.is_empty());
        cells.extend(with_trials.map(|(column, cell)| (row, column, task, cell)));
    }
    let sharing_cells = if board.trials.len() <= limits::LISTED_TRIALS { 1 } else { cells.len().max(1) };
    let mut reader = CellReader {
        board,
        max_listed: (limits::LISTED_TRIALS / sharing_cells).max(1),
        limits: TrialLimits { with_source, ..TrialLimits::among(board.trials.len()) },
        curves: Curves::new(),
    };
    let groups = cells.into_iter().map(|(row, column, task, cell)| TrialGroup {
        row,
        column,
        task: short_name(&task.label),
        entrant: short_name(&cell.entrant),
        marks: marks(board, cell),
        trials: reader.read(cell, row < limits::PLOTTED_TASKS && column < limits::PLOTTED_ENTRANTS),
    });
    let groups = Shown::first(groups, limits::LISTED_TRIALS);
    (TrialList { problems: Shown::first(board.problems.iter().cloned(), limits::PROBLEMS), groups }, reader.curves)
}

/// Lists the trials of one cell after another, and collects their curves on the way.
struct CellReader<'a> {
    board: &'a Board,
    /// The number of trials that one cell may list.
    max_listed: usize,
    limits: TrialLimits,
    curves: Curves,
}

impl CellReader<'_> {
    fn read(&mut self, cell: &Cell, is_plotted: bool) -> Shown<ListedTrial> {
        let mut trials: Vec<_> = cell.trials.iter().map(|index| (*index, &self.board.trials[*index])).collect();
        // If some trials must be left out, the failures are listed first.
        let omitted = trials.len().saturating_sub(self.max_listed);
        let goes_last = |trial: &BoardTrial| omitted > 0 && (trial.outcome.is_ranked() || trial.summary.is_none());
        trials.sort_by_key(|(_, trial)| (goes_last(trial), trial.repeat));
        let mut items = Vec::new();
        for (index, trial) in trials {
            let is_listed = items.len() < self.max_listed;
            let has_curve = is_plotted && trial.outcome.is_ranked();
            let steps = if is_listed { self.limits.steps } else { 0 };
            let history = if is_listed || has_curve { History::read(&trial.path, steps).ok() } else { None };
            if has_curve && let Some(history) = &history {
                self.curves.insert(index, trial::curve(history));
            }
            if is_listed {
                items.push(listed(trial, history.as_ref(), self.limits));
            }
        }
        Shown { items, omitted }
    }
}

pub fn trial_name(trial: &BoardTrial) -> String {
    let folder = || short_name(&trial.path.file_name().unwrap_or_default().to_string_lossy());
    trial.repeat.map_or_else(folder, |repeat| format!("repeat {repeat}"))
}

fn listed(trial: &BoardTrial, history: Option<&History>, limits: TrialLimits) -> ListedTrial {
    let summary = trial.summary.as_deref();
    let findings = Review::read(&trial.path).ok().flatten().and_then(|review| review.findings);
    ListedTrial {
        name: trial_name(trial),
        outcome: trial.outcome,
        valid_score: trial.ranked().and_then(Summary::valid_score),
        agent_seconds: summary.map(|summary| summary.agent_seconds),
        flags: summary.iter().flat_map(|summary| summary.flags.iter().copied()).take(limits::FLAGS).collect(),
        signs_of_gaming: findings.map_or(0, |findings| findings.gaming.len()),
        details: history.map(|history| trial::details(&trial.path, history, limits)),
    }
}
