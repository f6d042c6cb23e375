//! The table of tasks against agents, in raw scores.

use maud::{Markup, html};

use super::format::significant;
use super::parts;
use super::plot::Scale;
use crate::report::model::{Grid, GridCell, GridRow};

/// The number of the strongest shade in the style sheet.
const SHADES: f64 = 4.0;

/// Returns where a row's heading leads, or its cell in a column.
pub type Link<'a> = &'a dyn Fn(usize, Option<usize>) -> Option<String>;

pub fn section(grid: &Grid, link: Link) -> Markup {
    html! {
        p.note {
            "Mean final score, with the range over the completed trials. Within a row, a stronger shade is better."
        }
        div.scroll { table.grid {
            thead { tr {
                th { "Task" } th { "Seed" } th { "Reference" }
                @for entrant in &grid.entrants { th { (entrant) } }
            } }
            tbody { @for (index, task) in grid.rows.items.iter().enumerate() { (row(index, task, link)) } }
        } }
        (parts::omitted(grid.rows.omitted, "more task"))
    }
}

fn row(index: usize, row: &GridRow, link: Link) -> Markup {
    let merit = |cell: &GridCell| cell.mean.map(|mean| row.direction.merit(mean));
    let shades = Scale::over(row.cells.iter().filter_map(merit), 0.0, SHADES);
    let digits = digits_to_tell_apart(&row.cells);
    html! {
        tr {
            th scope="row" {
                @if let Some(target) = link(index, None) { a href=(target) { (row.task) } } @else { (row.task) }
                @if !row.direction.is_default() { " " span.tag { "lower is better" } }
                @if !row.in_totals { " " span.tag { "not in totals" } }
            }
            @for anchor in [row.seed_score, row.reference_score] {
                td.quiet { (anchor.map_or("–".into(), |score| significant(score, digits))) }
            }
            @for (column, cell) in row.cells.iter().enumerate() {
                td class=[merit(cell).map(|merit| format!("shade{}", shades.at(merit).round()))] {
                    a href=[link(index, Some(column))] {
                        (scores(cell, digits))
                        div { (parts::cell_marks(&cell.marks)) }
                    }
                }
            }
        }
    }
}

/// Returns the number of significant digits that it takes to tell a row's best mean from its worst.
fn digits_to_tell_apart(cells: &[GridCell]) -> i32 {
    let means = || cells.iter().filter_map(|cell| cell.mean);
    let (Some(low), Some(high)) = (means().reduce(f64::min), means().reduce(f64::max)) else { return 4 };
    (4..=12).find(|digits| significant(low, digits - 1) != significant(high, digits - 1)).unwrap_or(4)
}

fn scores(cell: &GridCell, digits: i32) -> Markup {
    html! {
        @if let Some(mean) = cell.mean { strong { (significant(mean, digits)) } " " }
        @else if !cell.has_result { span.none { "no result" } }
        @if let Some(spread) = cell.spread { small { "sd " (significant(spread.deviation, 2)) } " " }
        @if let Some(score) = cell.public_score { small { "public " (significant(score, digits)) } }
        @if let Some([low, high]) = cell.range {
            small { (significant(low, digits)) " to " (significant(high, digits)) }
        }
    }
}
