//! The ranking with its intervals, and what was left out of it.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::plot::{self, Scale};
use super::words::{self, count, cut};
use crate::domain::{Status, text};
use crate::leaderboard::{Board, Entrant, Estimate, Measure, Outcome};

const MAX_NOTES: usize = 30;
const MAX_COMPARISONS: usize = 190;
const PLOT_WIDTH: f64 = 220.0;

pub fn lead(board: &Board) -> Markup {
    let mut others = BTreeMap::new();
    let unranked = board.trials.iter().filter(|trial| !trial.outcome.is_ranked());
    unranked.for_each(|trial| *others.entry(trial.outcome).or_insert(0) += 1);
    let completed = board.trials.len() - others.values().sum::<usize>();
    html! {
        p.quiet {
            (count(board.entrants.len(), "agent")) " on " (count(board.tasks.len(), "task")) ". "
            (completed) " of " (count(board.trials.len(), "trial")) " completed."
        }
        @if !others.is_empty() { p.notice.failed { "Without a result, and in no score below: " (causes(&others)) } }
        @if board.entrants.iter().any(|entrant| entrant.scripted) {
            p.notice { "Agents marked “scripted” played a script in place of a model. They say nothing about any real model." }
        }
    }
}

pub fn causes(counts: &BTreeMap<Outcome, usize>) -> Markup {
    let is_pending = |cause: Outcome| matches!(cause, Outcome::Missing | Outcome::Status(Status::Running));
    html! { @for (cause, count) in counts { span.tag.failed[!is_pending(*cause)] { (count) " " (cause) } " " } }
}

pub fn section(board: &Board) -> Markup {
    let by_rank = board.ranked_by == Some(Measure::MeanRank);
    let measure = |entrant: &Entrant| if by_rank { entrant.mean_rank } else { entrant.mean };
    let ends =
        board.entrants.iter().filter_map(measure).flat_map(|estimate| estimate.interval.unwrap_or([estimate.value; 2]));
    let anchors = if by_rank { [1.0, board.entrants.len() as f64] } else { [0.0; 2] };
    let scale = Scale::over(ends.chain(anchors), 8.0, PLOT_WIDTH - 8.0).rounded();
    let has_iqm = board.entrants.iter().any(|entrant| entrant.iqm.is_some());
    let counted = board.tasks.iter().filter(|task| task.in_totals && (by_rank || task.anchors.is_some())).count();
    let passes = |entrant: &Entrant| entrant.pass_at_k.len();
    let most_passes = board.entrants.iter().map(passes).filter(|most| *most > 0).min();
    let mut columns: Vec<(String, Vec<Option<String>>)> = Vec::new();
    let mut column = |name: &str, value: &dyn Fn(&Entrant) -> Option<String>| {
        let values: Vec<_> = board.entrants.iter().map(value).collect();
        columns.extend(values.iter().any(Option::is_some).then(|| (name.to_owned(), values)));
    };
    column("Mean rank", &|entrant| entrant.mean_rank.filter(|_| !by_rank).map(|rank| fixed(rank.value)));
    for k in most_passes.map(|most| if most > 1 { vec![1, most] } else { vec![1] }).unwrap_or_default() {
        column(&format!("pass@{k}"), &|entrant| entrant.pass_at_k.get(k - 1).copied().map(fixed));
    }
    column("Turns", &|entrant| entrant.turns.map(words::amount));
    column("Tokens", &|entrant| entrant.tokens.map(words::amount));
    column("Time", &|entrant| entrant.agent_seconds.map(words::duration));
    html! {
        p.note {
            @match board.ranked_by {
                Some(Measure::Mean) => "Mean normalised score, where 0 is a task's seed and 1 its reference. ",
                Some(Measure::MeanRank) => "Mean rank over the tasks; lower is better. ",
                None => "No task was completed by every agent, so there is no ranking. ",
            }
            @if board.ranked_by.is_some() && counted < board.tasks.len() { "Only " (counted) " of the " (board.tasks.len()) " tasks count. " }
            "Intervals are 95%. A rank is one more than the number of agents clearly ahead, and “=” marks a shared one. "
            @if has_iqm { "IQM is the interquartile mean. " }
            "Turns, tokens and time are for one trial."
        }
        div.scroll { table {
            thead { tr {
                th { "Rank" } th { "Agent" } th { (axis(&scale)) } th.number { @if by_rank { "Mean rank" } @else { "Mean" } }
                @if has_iqm { th.number { "IQM" } }
                @for (name, _) in &columns { th.number { (name) } }
                th.number { "Completed" }
            } }
            tbody { @for (index, entrant) in board.entrants.iter().enumerate() { tr {
                td { @if let Some(rank) = entrant.rank { (rank) @if entrant.tied { "=" } } @else { "–" } }
                th scope="row" { (words::name(&entrant.name)) " " (marks(entrant)) }
                td { @if let Some(estimate) = measure(entrant) { (interval(&scale, estimate, index)) } }
                td.number { (stacked(measure(entrant))) }
                @if has_iqm { td.number.quiet { (stacked(entrant.iqm)) } }
                @for (_, values) in &columns { td.number.quiet { (values[index].as_deref().unwrap_or("–")) } }
                td.number { (entrant.completed) " of " (entrant.completed + entrant.not_ranked.values().sum::<usize>()) }
            } } }
        } }
        @for note in board.notes.iter().take(MAX_NOTES) { p.note { (text::one_line(note, 600)) } }
        @if board.notes.len() > MAX_NOTES { (cut(&count(board.notes.len() - MAX_NOTES, "more note"))) }
        (comparisons(board))
    }
}

fn marks(entrant: &Entrant) -> Markup {
    html! {
        @if entrant.scripted { (words::flag("scripted")) " " }
        @for (flag, count) in &entrant.flags {
            @if !["scripted", "nothing_valid"].contains(&flag.as_str()) { (words::flag(&format!("{count} {flag}"))) " " }
        }
        @if entrant.nothing_valid > 0 { (words::flag(&format!("{} nothing valid", entrant.nothing_valid))) " " }
        (causes(&entrant.not_ranked))
    }
}

fn comparisons(board: &Board) -> Markup {
    let scale = Scale::over([0.0, 1.0], 8.0, PLOT_WIDTH - 8.0);
    let style = |name: &str| board.entrants.iter().position(|entrant| entrant.name == name).unwrap_or(0);
    html! {
        @if !board.comparisons.is_empty() { details.group {
            summary { span { "Head to head" } span.quiet { "The probability that one agent's trial beats another's on the same task" } }
            div.scroll { table {
                thead { tr { th { "Agent" } th { "Against" } th { (axis(&scale)) } th.number { "Probability" } } }
                tbody { @for pair in board.comparisons.iter().take(MAX_COMPARISONS) { tr {
                    td { (words::name(&pair.entrant)) } td { (words::name(&pair.other)) }
                    td { (interval(&scale, pair.probability_of_improvement, style(&pair.entrant))) }
                    td.number { (with_interval(pair.probability_of_improvement)) }
                } } }
            } }
            @if board.comparisons.len() > MAX_COMPARISONS { (cut(&count(board.comparisons.len() - MAX_COMPARISONS, "more pair"))) }
        } }
    }
}

fn fixed(value: f64) -> String {
    if value.abs() < 1e6 { format!("{value:.2}") } else { words::digits(value, 3) }
}

fn with_interval(estimate: Estimate) -> String {
    let interval = estimate.interval.map(|[low, high]| format!(" [{}, {}]", fixed(low), fixed(high)));
    fixed(estimate.value) + &interval.unwrap_or_default()
}

fn stacked(estimate: Option<Estimate>) -> Markup {
    let Some(Estimate { value, interval }) = estimate else { return html! { "–" } };
    html! { (fixed(value)) " " @if let Some([low, high]) = interval { small { (fixed(low)) " to " (fixed(high)) } } }
}

fn axis(scale: &Scale) -> Markup {
    html! {
        svg.interval viewBox={"0 0 " (PLOT_WIDTH) " 14"} aria-hidden="true" {
            @for (value, label) in scale.ticks() { text x=(scale.at(value)) y="11" { (label) } }
        }
    }
}

fn interval(scale: &Scale, estimate: Estimate, style: usize) -> Markup {
    html! {
        svg.interval viewBox={"0 0 " (PLOT_WIDTH) " 20"} role="img" aria-label=(with_interval(estimate)) {
            @for (value, _) in scale.ticks() { path.rule d={"M" (scale.at(value)) " -8v36"} {} }
            g class=(plot::series(style)) {
                @if let Some([low, high]) = estimate.interval { path.range d={"M" (scale.at(low)) " 6v8m0 -4H" (scale.at(high)) "m0 -4v8"} {} }
                circle.dot cx=(scale.at(estimate.value)) cy="10" r="3.5" {}
            }
        }
    }
}
