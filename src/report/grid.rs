//! Tasks against agents, in raw scores.

use maud::{Markup, html};

use super::plot::Scale;
use super::words::{self, count, cut};
use super::{ranking, trials};
use crate::leaderboard::{Board, Cell};

const MAX_CELLS: usize = 10_000;
const SHADES: f64 = 4.0;

pub fn section(board: &Board) -> Markup {
    let rows = (MAX_CELLS / board.entrants.len().max(1)).max(1);
    html! {
        p.note { "Mean final score, with the range over the completed trials. Within a row, a stronger shade is better." }
        div.scroll { table.grid {
            thead { tr {
                th { "Task" } th { "Seed" } th { "Reference" }
                @for entrant in &board.entrants { th { (words::name(&entrant.name)) } }
            } }
            tbody { @for (row, task) in board.tasks.iter().enumerate().take(rows) {
                @let shades = Scale::over(task.cells.iter().filter_map(valid_mean), 0.0, SHADES);
                @let digits = digits_apart(&task.cells);
                tr {
                    th scope="row" { (words::name(&task.label)) @if !task.in_totals { " " span.tag { "not in totals" } } }
                    @for anchor in [task.seed_score, task.reference_score] { td.quiet { (anchor.map_or("–".into(), |score| words::digits(score, digits))) } }
                    @for (column, cell) in task.cells.iter().enumerate() {
                        td class=[valid_mean(cell).map(|mean| format!("shade{}", shades.at(mean).round()))] {
                            a href={"#" (trials::anchor(row, column))} { (contents(cell, digits)) div { (marks(board, cell)) } }
                        }
                    }
                }
            } }
        } }
        @if board.tasks.len() > rows { (cut(&count(board.tasks.len() - rows, "more task"))) }
    }
}

/// A cell with nothing valid has a mean of failure scores, which must not look like a result.
fn valid_mean(cell: &Cell) -> Option<f64> {
    cell.mean.filter(|_| cell.scores.iter().any(Option::is_some))
}

/// As many as it takes to tell the row's best from its worst.
fn digits_apart(cells: &[Cell]) -> i32 {
    let means = || cells.iter().filter_map(valid_mean);
    let (Some(low), Some(high)) = (means().reduce(f64::min), means().reduce(f64::max)) else { return 4 };
    (4..=12).find(|digits| words::digits(low, digits - 1) != words::digits(high, digits - 1)).unwrap_or(4)
}

fn contents(cell: &Cell, digits: i32) -> Markup {
    let valid: Vec<_> = cell.scores.iter().flatten().map(|score| words::digits(*score, digits)).collect();
    html! {
        @if let Some(mean) = valid_mean(cell) { strong { (words::digits(mean, digits)) } " " }
        @else if cell.scores.is_empty() { span.none { "no result" } }
        @if let [low, .., high] = valid.as_slice() { small { (low) " to " (high) } }
    }
}

pub fn marks(board: &Board, cell: &Cell) -> Markup {
    let summaries = cell.trials.iter().filter_map(|index| board.trials.get(*index)?.summary.as_ref());
    let flags: Vec<_> =
        summaries.filter(|summary| summary.final_score.is_some()).map(|summary| &summary.flags).collect();
    let has_no_mark_of_its_own = |flag: &String| flag != "scripted" && flag != "nothing_valid";
    let flagged = flags.iter().filter(|flags| flags.iter().any(has_no_mark_of_its_own)).count();
    let invalid = cell.scores.iter().filter(|score| score.is_none()).count();
    html! {
        @if flags.iter().copied().flatten().any(|flag| flag == "scripted") { (words::flag("scripted")) " " }
        @if flagged > 0 { (words::flag(&format!("{flagged} flagged"))) " " }
        @if invalid > 0 { (words::flag(&format!("{invalid} nothing valid"))) " " }
        (ranking::causes(&cell.not_ranked))
    }
}
