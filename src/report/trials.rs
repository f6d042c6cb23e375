//! The trials of a board. Each is read once, for its entry in the list and for its curve.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::curves::{self, Curve};
use super::words::{self, count, cut};
use super::{MAX_STEPS, ROOM_BYTES, grid, plot, review, trial};
use crate::domain::text;
use crate::leaderboard::{Board, Cell, Trial};
use crate::record::History;

/// The entries share this evenly.
const LIST_BYTES: usize = 12 << 20;
const MAX_LISTED: usize = 2000;
const MAX_PLOTTED_TASKS: usize = 60;
const MAX_PLOTTED_AGENTS: usize = 12;
const MAX_PROBLEMS: usize = 50;
/// Of an entry, without its checkpoints and steps.
const FACTS_BYTES: usize = 2000;

pub struct Trials {
    pub list: Markup,
    /// Of the ranked trials, by their place on the board.
    curves: BTreeMap<usize, Curve>,
}

/// Of the trials of a task and an agent, by their places on the board.
pub fn anchor(task: usize, entrant: usize) -> String {
    format!("trials-{task}-{entrant}")
}

impl Trials {
    pub fn read(board: &Board) -> Self {
        let groups: Vec<_> = board
            .tasks
            .iter()
            .enumerate()
            .flat_map(|(row, task)| task.cells.iter().enumerate().map(move |(column, cell)| (row, column, task, cell)))
            .filter(|(.., cell)| !cell.trials.is_empty())
            .collect();
        let each =
            if board.trials.len() <= MAX_LISTED { MAX_LISTED } else { (MAX_LISTED / groups.len().max(1)).max(1) };
        let room = (LIST_BYTES / board.trials.len().clamp(1, MAX_LISTED)).min(ROOM_BYTES);
        let mut trials = Self { list: Markup::default(), curves: BTreeMap::new() };
        let list = html! {
            @for problem in board.problems.iter().take(MAX_PROBLEMS) {
                p.notice.failed { (problem.cause) ": " (text::one_line(&problem.path, 200)) ": " (text::one_line(&problem.detail, 300)) }
            }
            @if board.problems.len() > MAX_PROBLEMS { (cut(&count(board.problems.len() - MAX_PROBLEMS, "more problem"))) }
            @for (row, column, task, cell) in groups.iter().take(MAX_LISTED) {
                details.group {
                    summary {
                        span { (words::name(&task.label)) " · " (words::name(&cell.entrant)) }
                        span.quiet { (count(cell.trials.len(), "trial")) " " (grid::marks(board, cell)) }
                    }
                    div id=(anchor(*row, *column)) {
                        (trials.group(board, cell, each, room, *row < MAX_PLOTTED_TASKS && *column < MAX_PLOTTED_AGENTS))
                    }
                }
            }
            @if groups.len() > MAX_LISTED { (cut(&format!("the trials of {} of a task and an agent", count(groups.len() - MAX_LISTED, "more pair")))) }
        };
        Self { list, ..trials }
    }

    fn group(&mut self, board: &Board, cell: &Cell, listed: usize, room: usize, is_plotted: bool) -> Markup {
        let mut trials: Vec<_> =
            cell.trials.iter().filter_map(|index| Some((*index, board.trials.get(*index)?))).collect();
        // If some must go, the failures stay.
        let is_cut = trials.len() > listed;
        trials
            .sort_by_key(|(_, trial)| (is_cut && (trial.outcome.is_ranked() || trial.summary.is_none()), trial.repeat));
        let mut entries = Vec::new();
        for (index, trial) in &trials {
            let (is_listed, is_plotted) = (entries.len() < listed, is_plotted && trial.outcome.is_ranked());
            let steps = if is_listed { (room / 200).min(MAX_STEPS) } else { 0 };
            let history = (is_listed || is_plotted).then(|| History::read(&trial.path, steps).ok()).flatten();
            let curve = history.as_ref().filter(|_| is_plotted).map(Curve::of);
            self.curves.extend(curve.map(|curve| (*index, curve)));
            if is_listed {
                entries.push(entry(trial, history.as_ref(), room));
            }
        }
        html! {
            @for entry in &entries { (entry) }
            @if is_cut { (cut(&count(trials.len() - listed, "more trial"))) }
        }
    }

    pub fn curves(&self, board: &Board) -> Markup {
        if self.curves.values().all(Curve::is_empty) {
            return Markup::default();
        }
        html! {
            p.note { "Medians over the completed trials, of scores taken while they ran. Faint lines are single trials. Agents with no model spend no tokens." }
            @for task in board.tasks.iter().take(MAX_PLOTTED_TASKS) {
                @let of_cell = |cell: &Cell| cell.trials.iter().filter_map(|index| self.curves.get(index)).collect::<Vec<_>>();
                @let series: Vec<_> = task.cells.iter().map(of_cell).enumerate().filter(|(_, curves)| !curves.iter().all(|curve| curve.is_empty())).collect();
                @if !series.is_empty() {
                    div.legend {
                        h3 { (words::name(&task.label)) }
                        @for (style, _) in &series {
                            @let entrant = &board.entrants[*style];
                            span { (plot::swatch(*style)) (words::name(&entrant.name)) @if entrant.scripted { " " (words::flag("scripted")) } }
                        }
                    }
                    (curves::figures(&series))
                }
            }
            @if board.tasks.len() > MAX_PLOTTED_TASKS { (cut(&count(board.tasks.len() - MAX_PLOTTED_TASKS, "more task"))) }
            @if board.entrants.len() > MAX_PLOTTED_AGENTS { (cut(&count(board.entrants.len() - MAX_PLOTTED_AGENTS, "more agent"))) }
        }
    }
}

fn entry(trial: &Trial, history: Option<&History>, room: usize) -> Markup {
    let folder = || trial.path.file_name().unwrap_or_default().to_string_lossy();
    let name = trial.repeat.map_or_else(|| words::name(&folder()), |repeat| format!("repeat {repeat}"));
    let (summary, half) = (trial.summary.as_deref(), room.saturating_sub(FACTS_BYTES) / 2);
    html! {
        details.trial {
            summary {
                span { (name) }
                span { @match summary.filter(|_| trial.outcome.is_ranked()) {
                    Some(summary) => (trial::outcome(summary)),
                    None => span.tag.failed { (trial.outcome) },
                } }
                span.quiet { @if let Some(summary) = summary { (words::duration(summary.agent_seconds)) } }
                span { @for flag in summary.iter().flat_map(|summary| &summary.flags).take(30) { (words::flag(flag)) " " } (review::tag(&trial.path)) }
            }
            div { @match history {
                Some(history) => {
                    (trial::facts(history, room))
                    @let steps = trial::steps(history, half);
                    @let checkpoints = trial::checkpoints(&trial.path, history, (2 * half).saturating_sub(steps.0.len()));
                    @for (title, part) in [("Review", review::section(&trial.path, history, half)), ("Checkpoints", checkpoints), ("Steps", steps)] { @if !part.0.is_empty() { h3 { (title) } (part) } }
                },
                None => p.none { "There is no readable log of this trial." },
            } }
        }
    }
}
