//! The ranking with its intervals, and what was left out of it.

use maud::{Markup, html};

use super::plot::{self, Scale};
use super::{format, parts};
use crate::domain::Flag;
use crate::domain::text::{self, count};
use crate::leaderboard::{Entrant, Estimate, Measure};
use crate::report::model::{Ranking, short_name};

const PLOT_WIDTH: f64 = 220.0;

/// Renders the counts and warnings that stand above all sections.
pub fn lead(ranking: &Ranking) -> Markup {
    let completed = ranking.trials - ranking.not_ranked.values().sum::<usize>();
    html! {
        p.quiet {
            (count(ranking.entrants.len(), "agent")) " on " (count(ranking.tasks, "task")) ". "
            (completed) " of " (count(ranking.trials, "trial")) " completed."
        }
        @if !ranking.not_ranked.is_empty() {
            p.notice.failed[ranking.not_ranked.keys().copied().any(parts::is_failure)] { "Without a result, and in no score below: " (parts::causes(&ranking.not_ranked)) }
        }
        @if ranking.entrants.iter().any(|entrant| entrant.scripted) {
            p.notice {
                "Agents marked “scripted” played a script in place of a model. "
                "They say nothing about any real model."
            }
        }
    }
}

/// Returns an entrant's value of the measure that decides the ranking.
pub fn total(ranking: &Ranking, entrant: &Entrant) -> Option<Estimate> {
    if ranking.ranked_by == Some(Measure::MeanRank) { entrant.mean_rank } else { entrant.mean }
}

/// Returns the scale on which every total and its interval has a place.
pub fn scale(ranking: &Ranking, from: f64, to: f64) -> Scale {
    let totals = ranking.entrants.iter().filter_map(|entrant| total(ranking, entrant));
    let ends = totals.flat_map(|total| total.interval.unwrap_or([total.value; 2]));
    let by_rank = ranking.ranked_by == Some(Measure::MeanRank);
    let always_shown = if by_rank { [1.0, ranking.entrants.len() as f64] } else { [0.0; 2] };
    Scale::over(ends.chain(always_shown), from, to).rounded()
}

pub fn section(ranking: &Ranking) -> Markup {
    let entrants = &ranking.entrants;
    let by_rank = ranking.ranked_by == Some(Measure::MeanRank);
    let measure = |entrant: &Entrant| total(ranking, entrant);
    let scale = scale(ranking, 8.0, PLOT_WIDTH - 8.0);
    let has_iqm = entrants.iter().any(|entrant| entrant.iqm.is_some());
    let columns = optional_columns(entrants, by_rank);
    html! {
        (explanation(ranking, has_iqm))
        div.scroll { table {
            thead { tr {
                th { "Rank" } th { "Agent" } th { (axis(&scale)) }
                th.number { @if by_rank { "Mean rank" } @else { "Mean" } }
                @if has_iqm { th.number { "IQM" } }
                @for (name, _) in &columns { th.number { (name) } }
                th.number { "Completed" }
            } }
            tbody { @for (index, entrant) in entrants.iter().enumerate() { tr {
                td { @if let Some(rank) = entrant.rank { (rank) @if entrant.tied { "=" } } @else { "–" } }
                th scope="row" { (short_name(&entrant.name)) " " (marks(entrant)) }
                td { @if let Some(estimate) = measure(entrant) { (interval(&scale, estimate, index)) } }
                td.number { (stacked(measure(entrant))) }
                @if has_iqm { td.number.quiet { (stacked(entrant.iqm)) } }
                @for (_, values) in &columns { td.number.quiet { (values[index].as_deref().unwrap_or("–")) } }
                @let trials = entrant.completed + entrant.not_ranked.values().sum::<usize>();
                td.number { (entrant.completed) " of " (trials) }
            } } }
        } }
        @for note in &ranking.notes.items { p.note { (text::one_line(note, 600)) } }
        (parts::omitted(ranking.notes.omitted, "more note"))
        (comparisons(ranking))
    }
}

fn explanation(ranking: &Ranking, has_iqm: bool) -> Markup {
    let mut means = ranking.entrants.iter().filter_map(|entrant| entrant.mean);
    let has_interval = ranking.ranked_by == Some(Measure::Mean) && means.any(|mean| mean.interval.is_some());
    html! {
        p.note {
            @match ranking.ranked_by {
                Some(Measure::Mean) => "Mean normalised score, where 0 is a task's seed and 1 its reference. ",
                Some(Measure::MeanRank) => "Mean rank over the tasks; lower is better. ",
                None => "No task was completed by two agents, so there is no ranking. ",
            }
            @if ranking.ranked_by.is_some() && ranking.counted_tasks < ranking.tasks {
                "Only " (ranking.counted_tasks) " of the " (ranking.tasks) " tasks count. "
            }
            @if has_interval { "A bar is the 95% interval of that mean. " }
            "An agent shares the rank above it, marked “=”, unless all agents above it are clearly ahead. "
            @if has_iqm { "IQM is the interquartile mean. " }
            "Turns, tokens and time are for one trial."
        }
    }
}

/// Returns the heading and the values of each further column in which some entrant has a value.
fn optional_columns(entrants: &[Entrant], by_rank: bool) -> Vec<(String, Vec<Option<String>>)> {
    let mut columns = Vec::new();
    let mut add = |name: &str, value: &dyn Fn(&Entrant) -> Option<String>| {
        let values: Vec<_> = entrants.iter().map(value).collect();
        if values.iter().any(Option::is_some) {
            columns.push((name.to_owned(), values));
        }
    };
    add("Public rank", &|entrant| entrant.public.map(|public| public.show_rank()));
    add("Change", &|entrant| entrant.public?.show_change());
    add("Public mean", &|entrant| entrant.public?.mean.map(fixed));
    add("Mean rank", &|entrant| entrant.mean_rank.filter(|_| !by_rank).map(|rank| fixed(rank.value)));
    let largest_k = entrants.iter().map(|entrant| entrant.pass_at_k.len()).filter(|k| *k > 0).min();
    for k in [1].into_iter().chain(largest_k.filter(|k| *k > 1)) {
        add(&format!("pass@{k}"), &|entrant| entrant.pass_at_k.get(k - 1).copied().map(fixed));
    }
    add("Turns", &|entrant| entrant.turns.map(format::amount));
    add("Tokens", &|entrant| entrant.tokens.map(format::amount));
    add("Time", &|entrant| entrant.agent_seconds.map(format::duration));
    columns
}

fn marks(entrant: &Entrant) -> Markup {
    html! {
        @if let Some(mark) = entrant.team_mark() { (parts::flag(mark)) " " }
        @if entrant.scripted { (parts::flag(Flag::Scripted)) " " }
        @for (flag, trials) in &entrant.flags {
            @if !flag.has_own_mark() { (parts::flag(format!("{trials} {flag}"))) " " }
        }
        @if entrant.nothing_valid > 0 { (parts::flag(format!("{} nothing valid", entrant.nothing_valid))) " " }
        @if entrant.no_entry > 0 { (parts::flag(format!("{} no entry", entrant.no_entry))) " " }
        @if entrant.completed > 0 && !entrant.is_complete() {
            (parts::flag(format!("lacks {}", count(entrant.lacks.len(), "task")))) " "
        }
        (parts::causes(&entrant.not_ranked))
    }
}

fn comparisons(ranking: &Ranking) -> Markup {
    let scale = Scale::over([0.0, 1.0], 8.0, PLOT_WIDTH - 8.0);
    let style = |name: &str| ranking.entrants.iter().position(|entrant| entrant.name == name).unwrap_or(0);
    html! {
        @if !ranking.comparisons.items.is_empty() { details.group {
            summary {
                span { "Head to head" }
                span.quiet { "The probability that one agent's trial beats another's on the same task" }
            }
            div.scroll { table {
                thead { tr {
                    th { "Agent" } th { "Against" } th { (axis(&scale)) } th.number { "Probability" }
                    th { "Clearly ahead" }
                } }
                tbody { @for pair in &ranking.comparisons.items { tr {
                    td { (short_name(&pair.entrant)) } td { (short_name(&pair.other)) }
                    td { (interval(&scale, pair.probability_of_improvement, style(&pair.entrant))) }
                    td.number { (with_interval(pair.probability_of_improvement)) }
                    td { @if pair.clearly_ahead { "yes" } @else { "no" } }
                } } }
            } }
            (parts::omitted(ranking.comparisons.omitted, "more pair"))
        } }
    }
}

fn fixed(value: f64) -> String {
    if value.abs() < 1e6 { format!("{value:.2}") } else { format::significant(value, 3) }
}

fn with_interval(estimate: Estimate) -> String {
    let interval = estimate.interval.map(|[low, high]| format!(" [{}, {}]", fixed(low), fixed(high)));
    fixed(estimate.value) + &interval.unwrap_or_default()
}

/// Renders an estimate with its interval below it.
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
            (error_bar(scale, estimate, style))
        }
    }
}

/// Draws an estimate as a dot, and its interval as an error bar.
pub fn error_bar(scale: &Scale, estimate: Estimate, style: usize) -> Markup {
    html! {
        g class=(plot::series_classes(style)) {
            @if let Some([low, high]) = estimate.interval {
                path.range d={"M" (scale.at(low)) " 6v8m0 -4H" (scale.at(high)) "m0 -4v8"} {}
            }
            circle.dot cx=(scale.at(estimate.value)) cy="10" r="3.5" {}
        }
    }
}
