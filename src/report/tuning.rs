//! A tuning: its scores by round, each round's edits and results, and the best skill.

use std::path::Path;

use maud::{Markup, html};

use super::plot::{self, Frame};
use super::words::{self, count, cut, passage};
use crate::domain::{Billing, Skill, Status, text};
use crate::record::review::LABEL;
use crate::record::roles::Call;
use crate::record::tuning::{Diagnostics, Round, Tuning};

const MAX_ROUNDS: usize = 101;
const MAX_TASKS: usize = 200;
const MAX_EDITS: usize = 10;
const MAX_CALLS: usize = 5;
const TEXT_CHARACTERS: usize = 4000;

fn score(score: Option<f64>) -> String {
    score.map_or("–".into(), |score| words::without_zeros(words::digits(score, 4)))
}

pub fn lead(tuning: &Tuning) -> Markup {
    let players = [("Target", &tuning.target), ("Optimizer", &tuning.optimizer)];
    html! {
        @if players.iter().any(|(_, player)| player.role.billing == Billing::Scripted) {
            p.notice { "A script played a model, so this says nothing about any real model." }
        }
        @if tuning.status == Status::Completed {
            p.headline { "Held-out score" strong { (score(tuning.baseline_score)) " → " (score(tuning.best_score)) } (words::status(tuning.status)) }
        } @else {
            div.notice.failed[tuning.error.is_some()] {
                strong { "Not finished: " (tuning.status) "." }
                @if let Some(error) = &tuning.error { (passage(error, TEXT_CHARACTERS)) }
            }
        }
        @for (name, player) in players { p.note { (name) ": " (text::one_line(&player.role.to_string(), 200)) "; " (player.spent) "." } }
    }
}

pub fn plot(tuning: &Tuning) -> Markup {
    let points = |of: fn(&Round) -> Option<f64>| -> Vec<(f64, f64)> {
        tuning.rounds.iter().take(MAX_ROUNDS).filter_map(|round| Some((round.round.into(), of(round)?))).collect()
    };
    let kept = points(|round| round.held_out_score.filter(|_| round.is_kept()));
    let rejected = points(|round| round.held_out_score.filter(|_| !round.is_kept()));
    let train = points(|round| round.train_score);
    let Some((_, best)) = kept.last() else { return Markup::default() };
    let all = || kept.iter().chain(&rejected).chain(&train);
    let end = all().map(|(round, _)| *round).fold(1.0, f64::max);
    let frame = Frame { is_counted: true, ..Frame::over([0.0, end], all().map(|(_, score)| *score).chain([0.0])) };
    let dots = |points: &[(f64, f64)], class: &str, radius: u8| {
        html! { @for (x, y) in points { circle class=(class) cx=(frame.x.at(*x)) cy=(frame.y.at(*y)) r=(radius) {} } }
    };
    let marks = html! {
        g class=(plot::series(1)) { path.line d=(frame.stairs(&train)) {} (dots(&train, "dot", 3)) }
        g class=(plot::series(0)) {
            path.line d=(frame.stairs(&[&kept[..], &[(end, *best)]].concat())) {}
            (dots(&kept, "dot", 4)) (dots(&rejected, "ring", 4))
        }
    };
    html! {
        p.note { "0 is the seeds' score. The held-out tasks chose the skill, so its score there is optimistic." }
        div.legend {
            span { (plot::swatch(0)) "held-out, best skill" }
            span { svg.swatch.c0 viewBox="0 0 26 10" aria-hidden="true" { circle.ring cx="18" cy="5" r="4" {} } "held-out, rejected edits" }
            span { (plot::swatch(1)) "training, before the round's edits" }
        }
        div.pair { (frame.draw("Score", "round", marks)) }
    }
}

pub fn rounds(dir: &Path, tuning: &Tuning) -> Markup {
    html! {
        @for round in tuning.rounds.iter().take(MAX_ROUNDS) {
            details.round {
                summary {
                    span { (round.round) }
                    span { span.tag.failed[round.outcome.is_none() && tuning.error.is_some()] { (round.standing()) } }
                    span { "held-out " (score(round.held_out_score)) }
                    span.quiet { "training " (score(round.train_score)) }
                    span.quiet { @if let Some(proposal) = &round.proposal { (count(proposal.edits.len(), "edit")) } }
                }
                div {
                    @if !round.explanation.is_empty() { (passage(&round.explanation, TEXT_CHARACTERS)) }
                    @if let Some(proposal) = &round.proposal {
                        p { (words::flag(LABEL)) " " (text::one_line(&proposal.reasoning, TEXT_CHARACTERS)) }
                        @for edit in proposal.edits.iter().take(MAX_EDITS) {
                            @let [old, new] = <[_; 2]>::from(edit.texts()).map(|words| text::printable(&text::head(words, TEXT_CHARACTERS)));
                            pre.diff { @for line in old.lines() { del { "-" (line) "\n" } } @for line in new.lines() { ins { "+" (line) "\n" } } }
                        }
                    }
                    @if let Ok(Some(diagnostics)) = Diagnostics::read(dir, round.round) { (results(&diagnostics)) (failures(&diagnostics.calls)) }
                }
            }
        }
    }
}

fn results(diagnostics: &Diagnostics) -> Markup {
    let parts = [("training", &diagnostics.train), ("held-out", &diagnostics.held_out)];
    let tasks: Vec<_> = parts.iter().flat_map(|(part, tasks)| tasks.iter().map(move |task| (part, task))).collect();
    html! {
        @if !tasks.is_empty() { div.scroll { table {
            thead { tr { th { "Task" } th { "Part" } th.number { "Completed" } th.number { "Mean final score" } th.number { "Score" } } }
            tbody { @for (part, task) in tasks.iter().take(MAX_TASKS) { tr {
                th scope="row" { (words::name(&task.task)) }
                td { (part) }
                td.number { (task.trials.iter().filter(|trial| trial.final_score.is_some()).count()) " of " (task.trials.len()) }
                td.number { (task.mean_final_score.map_or("no result".into(), words::score)) }
                td.number { (score(task.score)) }
            } } }
        } } }
        @if tasks.len() > MAX_TASKS { (cut(&count(tasks.len() - MAX_TASKS, "more task"))) }
    }
}

fn failures(calls: &[Call]) -> Markup {
    let failed: Vec<_> = calls.iter().filter_map(|call| Some((call.error.as_ref()?, &call.reply))).collect();
    let earlier = failed.len().saturating_sub(MAX_CALLS);
    html! {
        @if earlier > 0 { (cut(&count(earlier, "earlier failed call"))) }
        @for (error, reply) in &failed[earlier..] {
            div.notice.failed {
                "A call of the optimizer failed: " (text::one_line(error, 1000))
                @if let Some(reply) = reply { (passage(reply, TEXT_CHARACTERS)) }
            }
        }
    }
}

pub fn best_skill(tuning: &Tuning) -> Markup {
    html! {
        @if let Some(skill) = &tuning.best_skill {
            @if skill.is_blank() { p.none { "No advice at all has done best so far." } } @else { (passage(skill.text(), Skill::MAX_BYTES)) }
        }
    }
}
