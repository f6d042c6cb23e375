//! The small pieces of markup that several sections use.

use std::collections::BTreeMap;
use std::fmt::Display;

use maud::{Markup, html};

use crate::domain::text::count;
use crate::domain::{Flag, Status};
use crate::leaderboard::TrialOutcome;
use crate::report::model::{CellMarks, Excerpt};

pub fn excerpt(excerpt: &Excerpt) -> Markup {
    html! { pre { (excerpt.text) } (omitted(excerpt.omitted, "more character")) }
}

/// Marks the place where `number` things are left out, unless there are none.
pub fn omitted(number: usize, noun: &str) -> Markup {
    html! { @if number > 0 { (not_shown(&count(number, noun))) } }
}

pub fn not_shown(what: &str) -> Markup {
    html! { p.cut { "Not shown: " (what) "." } }
}

pub fn status(status: Status) -> Markup {
    html! { span.tag.failed[!matches!(status, Status::Completed | Status::Running)] { (status) } }
}

/// Renders a tag in the colour of a flag.
pub fn flag(label: impl Display) -> Markup {
    html! { span.tag.flag { (label.to_string()) } }
}

/// Renders a tag for each cause for which some trials are not ranked.
pub fn causes(counts: &BTreeMap<TrialOutcome, usize>) -> Markup {
    html! { @for (cause, count) in counts { span.tag.failed[is_failure(*cause)] { (count) " " (cause) } " " } }
}

pub fn outcome(outcome: TrialOutcome) -> Markup {
    html! { span.tag.failed[is_failure(outcome)] { (outcome) } }
}

pub fn is_failure(outcome: TrialOutcome) -> bool {
    !matches!(outcome, TrialOutcome::Missing | TrialOutcome::Status(Status::Running | Status::Completed))
}

pub fn cell_marks(marks: &CellMarks) -> Markup {
    html! {
        @if marks.scripted { (flag(Flag::Scripted)) " " }
        @if marks.flagged > 0 { (flag(format!("{} flagged", marks.flagged))) " " }
        @if marks.nothing_valid > 0 { (flag(format!("{} nothing valid", marks.nothing_valid))) " " }
        @if let Some(cause) = marks.invalid_cause { (flag(cause)) " " }
        @if marks.no_entry { (flag("no entry")) " " }
        (causes(&marks.not_ranked))
    }
}

/// Returns the id of the list of trials that belongs to a cell of the grid.
pub fn cell_id(row: usize, column: usize) -> String {
    format!("trials-{row}-{column}")
}
