//! A tuning: its scores by round, each round's edits and results, and the best skill.

use maud::{Markup, html};

use super::document::Section;
use super::plot::{self, Frame, Plot};
use super::{format, parts};
use crate::domain::text::{self, count};
use crate::domain::{Billing, Status, show_score};
use crate::record::review::LABEL;
use crate::record::tuning::Round;
use crate::report::model::{Excerpt, RoundProposal, RoundTask, Shown, TuningPage, TuningRound};

/// Writes a score on the scale that the tasks share.
fn normalised(score: Option<f64>) -> String {
    score.map_or("–".into(), |score| format::rounded(score, 4))
}

/// Renders the result and the two roles, which stand above all sections.
pub fn lead(tuning: &TuningPage) -> Markup {
    let roles = [("Target", &tuning.target), ("Optimizer", &tuning.optimizer)];
    html! {
        @if roles.iter().any(|(_, spending)| spending.role.billing == Billing::Scripted) {
            p.notice { "A script played a model, so this says nothing about any real model." }
        }
        @if tuning.status == Status::Completed {
            p.headline {
                "Held-out score"
                strong { (normalised(tuning.baseline_score)) " → " (normalised(tuning.best_score)) }
                (parts::status(tuning.status))
            }
        } @else {
            div.notice.failed[tuning.error.is_some()] {
                strong { "Not finished: " (tuning.status) "." }
                @if let Some(error) = &tuning.error { (parts::excerpt(error)) }
            }
        }
        @for (name, spending) in roles {
            p.note { (name) ": " (text::one_line(&spending.role.to_string(), 200)) "; " (spending.spent) "." }
        }
    }
}

pub fn sections(tuning: &TuningPage) -> [Section; 3] {
    let progress = html! {
        @if let Some(plot) = plot(&tuning.rounds) {
            p.note { "0 is the seeds' score. The held-out tasks chose the skill, so its score there is optimistic." }
            div.legend { @for (mark, name) in legend() { span { (plot::swatch(mark)) (name) } } }
            div.pair { (plot.inline()) }
        }
    };
    [
        ("progress", "Score by round", progress),
        ("rounds", "Rounds", rounds(tuning)),
        ("skill", "Best skill", best_skill(tuning.best_skill.as_ref())),
    ]
}

/// Returns the mark and the name of each series of the plot.
pub fn legend() -> [(Markup, String); 3] {
    [
        (plot::line_mark(0), "held-out, best skill".into()),
        (html! { g.c0 { circle.ring cx="18" cy="5" r="4" {} } }, "held-out, rejected edits".into()),
        (plot::line_mark(1), "training, before the round's edits".into()),
    ]
}

pub fn plot(rounds: &[TuningRound]) -> Option<Plot> {
    let points = |score: fn(&Round) -> Option<f64>| -> Vec<(f64, f64)> {
        rounds.iter().filter_map(|TuningRound { round, .. }| Some((round.round.into(), score(round)?))).collect()
    };
    let kept = points(|round| round.held_out_score.filter(|_| round.is_kept()));
    let rejected = points(|round| round.held_out_score.filter(|_| !round.is_kept()));
    let train = points(|round| round.train_score);
    let (_, best) = kept.last()?;
    let all = || kept.iter().chain(&rejected).chain(&train);
    let end = all().map(|(round, _)| *round).fold(1.0, f64::max);
    let frame = Frame { has_whole_x: true, ..Frame::over([0.0, end], all().map(|(_, score)| *score).chain([0.0])) };
    let dots = |points: &[(f64, f64)], class: &str, radius: u8| {
        html! { @for (x, y) in points { circle class=(class) cx=(frame.x.at(*x)) cy=(frame.y.at(*y)) r=(radius) {} } }
    };
    let of_training = html! { path.line d=(frame.stairs(&train)) {} (dots(&train, "dot", 3)) };
    let of_held_out = html! {
        path.line d=(frame.stairs(&[&kept[..], &[(end, *best)]].concat())) {}
        (dots(&kept, "dot", 4)) (dots(&rejected, "ring", 4))
    };
    Some(frame.draw("Score", ["round", "round"], &[(1, of_training), (0, of_held_out)]))
}

fn rounds(tuning: &TuningPage) -> Markup {
    html! { @for item in &tuning.rounds { (round(item, tuning.error.is_some())) } }
}

fn round(shown: &TuningRound, has_tuning_failed: bool) -> Markup {
    let round = &shown.round;
    let edits = shown.proposal.as_ref().map(|proposal| proposal.edits.items.len() + proposal.edits.omitted);
    html! {
        details.round {
            summary {
                span { (round.round) }
                span { span.tag.failed[round.outcome.is_none() && has_tuning_failed] { (round.outcome_name()) } }
                span { "held-out " (normalised(round.held_out_score)) }
                span.quiet { "training " (normalised(round.train_score)) }
                span.quiet { @if let Some(edits) = edits { (count(edits, "edit")) } }
            }
            div {
                @if !shown.explanation.text.is_empty() { (parts::excerpt(&shown.explanation)) }
                @if let Some(proposed) = &shown.proposal { (proposal(proposed)) }
                (results(&shown.tasks))
                (parts::omitted(shown.failed_calls.omitted, "earlier failed call"))
                @for (error, reply) in &shown.failed_calls.items {
                    div.notice.failed {
                        "A call of the optimizer failed: " (error)
                        @if let Some(reply) = reply { (parts::excerpt(reply)) }
                    }
                }
            }
        }
    }
}

fn proposal(proposal: &RoundProposal) -> Markup {
    html! {
        p { (parts::flag(LABEL)) " " (proposal.reasoning) }
        @for (old, new) in &proposal.edits.items {
            pre.diff {
                @for line in old.text.lines() { del { "-" (line) "\n" } }
                @for line in new.text.lines() { ins { "+" (line) "\n" } }
            }
        }
        (parts::omitted(proposal.edits.omitted, "more edit"))
    }
}

fn results(tasks: &Shown<RoundTask>) -> Markup {
    html! {
        @if !tasks.items.is_empty() { div.scroll { table {
            thead { tr {
                th { "Task" } th { "Part" }
                th.number { "Completed" } th.number { "Mean final score" } th.number { "Score" }
            } }
            tbody { @for task in &tasks.items { tr {
                th scope="row" { (task.name) }
                td { @if task.is_held_out { "held-out" } @else { "training" } }
                td.number { (task.completed) " of " (task.trials) }
                td.number { (task.mean_final_score.map_or("no result".into(), show_score)) }
                td.number { (normalised(task.normalised)) }
            } } }
        } } }
        (parts::omitted(tasks.omitted, "more task"))
    }
}

fn best_skill(skill: Option<&Excerpt>) -> Markup {
    match skill {
        None => Markup::default(),
        Some(skill) if skill.text.trim().is_empty() => html! { p.none { "No advice at all has done best so far." } },
        Some(skill) => parts::excerpt(skill),
    }
}
