//! Reads what a live page shows. It opens the event logs of only those trials that the page draws.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::path::Path;

use super::{board, trial, tuning};
use crate::domain::{Result, Status, text};
use crate::leaderboard::{Board, BoardTask, BoardTrial, TrialOutcome};
use crate::record::tuning::Tuning;
use crate::record::{History, Summary};
use crate::report::address::{Filter, SortKey, TrialAddress};
use crate::report::limits::{self, TrialLimits};
use crate::report::model::live::{LiveTrial, Overview, TrialRow, TrialTable};
use crate::report::model::{Progress, Shown, short_name};

const RUNNING: TrialOutcome = TrialOutcome::Status(Status::Running);

/// A trial with its index on the board, and its row of the grid if it has one.
type Placed<'a> = (usize, &'a BoardTrial, Option<&'a BoardTask>);

/// Returns the path of `run` as an address spells it.
pub fn relative(dir: &Path, run: &Path) -> String {
    run.strip_prefix(dir).unwrap_or(run).to_string_lossy().into_owned()
}

pub fn overview(dir: &Path, board: &Board) -> Result<Overview> {
    let trials = placed(board);
    let running: Vec<_> = trials.iter().copied().filter(|(_, trial, _)| trial.outcome == RUNNING).collect();
    Ok(Overview {
        tuning: Tuning::read(dir)?.map(|record| tuning::rounds(dir, record)),
        ranking: board::ranking(board),
        grid: board::grid(board),
        problems: Shown::first(board.problems.iter().cloned(), limits::PROBLEMS),
        running: Shown::first(running.iter().map(|trial| row(dir, *trial)), limits::LIVE_ROWS),
        running_progress: progress(board, running.iter()),
        progress: progress(board, trials.iter().filter(|(_, trial, _)| trial.outcome.is_ranked())),
    })
}

pub fn trials(dir: &Path, board: &Board, filter: &Filter) -> TrialTable {
    let mut trials = placed(board);
    trials.retain(|trial| is_selected(*trial, filter));
    if let Some(key) = filter.sort {
        trials.sort_by(|a, b| compare(key, *a, *b, filter.reverse));
    }
    let pages = trials.len().div_ceil(limits::LIVE_ROWS).max(1);
    let page = filter.page.unwrap_or(1).clamp(1, pages);
    let shown = trials.iter().skip((page - 1) * limits::LIVE_ROWS).take(limits::LIVE_ROWS);
    let is_plotted = |(_, trial, _): &&Placed| !filter.task.is_empty() && trial.outcome.is_ranked();
    TrialTable {
        filter: filter.clone(),
        tasks: board.tasks.iter().map(|task| task.label.clone()).collect(),
        entrants: board.entrants.clone(),
        outcomes: board.trials.iter().map(|trial| trial.outcome).collect::<BTreeSet<_>>(),
        matches: trials.len(),
        page,
        pages,
        rows: shown.map(|trial| row(dir, *trial)).collect(),
        progress: progress(board, trials.iter().filter(is_plotted)),
    }
}

pub fn trial(run: &Path, address: TrialAddress, with_source: bool) -> Result<LiveTrial> {
    let limits = TrialLimits {
        with_source,
        checkpoints: limits::LIVE_CHECKPOINTS,
        first_checkpoint: address.from,
        ..TrialLimits::among(1)
    };
    let history = History::read(run, limits.steps)?;
    Ok(LiveTrial {
        title: trial::title(&history.summary),
        details: trial::details(run, &history, limits),
        curve: trial::curve(&history),
        checkpoints: history.state.checkpoints.len(),
        address,
    })
}

/// Returns every trial, in the order of the grid. Those that are in no cell come last.
fn placed(board: &Board) -> Vec<Placed<'_>> {
    let mut is_placed = vec![false; board.trials.len()];
    let in_cells = board.tasks.iter().flat_map(|task| {
        task.cells.iter().flat_map(move |cell| {
            let mut indices = cell.trials.clone();
            indices.sort_by_key(|index| board.trials[*index].repeat);
            indices.into_iter().map(move |index| (index, Some(task)))
        })
    });
    let all = in_cells.chain((0..board.trials.len()).map(|index| (index, None)));
    let once = all.filter(|(index, _)| !std::mem::replace(&mut is_placed[*index], true));
    once.map(|(index, task)| (index, &board.trials[index], task)).collect()
}

fn task_name<'a>((_, trial, task): Placed<'a>) -> &'a str {
    task.map(|task| &task.label).or(trial.task.as_ref()).map_or("", String::as_str)
}

fn is_selected(placed: Placed, filter: &Filter) -> bool {
    let (trial, task) = (placed.1, task_name(placed));
    let agent = trial.entrant.as_deref().unwrap_or_default();
    let contains_text = || {
        let summary = trial.summary.as_deref();
        let words = summary.map(|it| format!("{} {}", it.flag_names(" "), it.ending().unwrap_or_default()));
        format!("{task} {agent} {}", words.unwrap_or_default()).to_lowercase().contains(&filter.text.to_lowercase())
    };
    [(&filter.task, task), (&filter.agent, agent), (&filter.status, &trial.outcome.to_string())]
        .iter()
        .all(|(wanted, value)| wanted.is_empty() || wanted == value)
        && (filter.text.is_empty() || contains_text())
}

/// Compares two trials by a column. One that has no value there comes last, in either direction.
fn compare(key: SortKey, a: Placed, b: Placed, is_reversed: bool) -> Ordering {
    fn by<T: PartialOrd>(values: [Option<T>; 2], is_reversed: bool) -> Ordering {
        match values {
            [Some(a), Some(b)] if is_reversed => b.partial_cmp(&a).unwrap_or(Ordering::Equal),
            [Some(a), Some(b)] => a.partial_cmp(&b).unwrap_or(Ordering::Equal),
            [a, b] => a.is_none().cmp(&b.is_none()),
        }
    }
    let (trials, summaries) = ([a.1, b.1], [a.1, b.1].map(|trial| trial.summary.as_deref()));
    let merit = |summary: &Summary| summary.valid_score().map(|score| summary.direction.merit(score));
    match key {
        SortKey::Task => by([a, b].map(|trial| Some(task_name(trial))), is_reversed),
        SortKey::Agent => by(trials.map(|trial| trial.entrant.as_ref()), is_reversed),
        SortKey::Status => by(trials.map(|trial| Some(trial.outcome)), is_reversed),
        SortKey::Score => by(trials.map(|trial| trial.ranked().and_then(merit)), !is_reversed),
        SortKey::Time => by(summaries.map(|summary| summary.map(|it| it.agent_seconds)), is_reversed),
        SortKey::Started => by(summaries.map(|summary| summary.map(|it| &it.started_at)), !is_reversed),
    }
}

fn row(dir: &Path, placed: Placed) -> TrialRow {
    let trial = placed.1;
    // The board keeps a running trial's summary from when that began.
    let current = (trial.outcome == RUNNING).then(|| History::read(&trial.path, 0).ok()).flatten();
    let summary = current.as_ref().map(|history| &history.summary).or(trial.summary.as_deref());
    TrialRow {
        path: summary.map(|_| relative(dir, &trial.path)),
        task: short_name(task_name(placed)),
        entrant: short_name(trial.entrant.as_deref().unwrap_or_default()),
        name: board::trial_name(trial),
        outcome: trial.outcome,
        valid_score: trial.ranked().and_then(Summary::valid_score),
        best_so_far: current.as_ref().and_then(|history| history.summary.best_score),
        agent_seconds: summary.map(|summary| summary.agent_seconds),
        started_at: summary.and_then(|summary| summary.started_at.parse().ok()),
        flags: summary.iter().flat_map(|summary| summary.flags.iter().copied()).take(limits::FLAGS).collect(),
        ending: summary.and_then(Summary::ending).map(|ending| text::one_line(&ending, 160)),
    }
}

/// Plots some trials, unless there are too many to read for each request. A median of only some would mislead.
fn progress<'a>(board: &Board, trials: impl Iterator<Item = &'a Placed<'a>>) -> Option<Progress> {
    let trials: Vec<_> = trials.collect();
    let curve = |(index, trial, _): &&Placed| Some((*index, trial::curve(&History::read(&trial.path, 0).ok()?)));
    let tasks: BTreeSet<_> = trials.iter().map(|trial| task_name(**trial)).collect();
    let entrants: BTreeSet<_> = trials.iter().map(|(_, trial, _)| &trial.entrant).collect();
    let plot = || board::progress(board, &trials.iter().filter_map(curve).collect(), [tasks.len(), entrants.len()]);
    (trials.len() <= limits::LIVE_CURVES).then(plot)
}
