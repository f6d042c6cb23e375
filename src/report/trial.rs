//! One trial: its outcome, its checkpoints with their diffs, and its steps.

use std::path::Path;

use maud::{Markup, html};

use super::diff::Diff;
use super::words::{self, count, cut, passage};
use crate::domain::{Billing, Verdict, text};
use crate::record::{History, Summary};

/// What a checkpoint or a step takes at the least.
const ROW_BYTES: usize = 700;
const MAX_METRICS: usize = 12;

/// The final score, or the status in its place.
pub fn outcome(summary: &Summary) -> Markup {
    html! {
        @match summary.final_score {
            Some(_) if summary.flags.iter().any(|flag| flag == "nothing_valid") => span.none { "nothing valid" },
            Some(score) => (words::score(score)),
            None => (words::status(summary.status)),
        }
    }
}

pub fn facts(history: &History, room: usize) -> Markup {
    let (summary, limit) = (&history.summary, (room / 20).clamp(100, 4000));
    let agent = [
        Some(&summary.agent),
        summary.agent_version.as_ref(),
        summary.served_model.as_ref().or(summary.model.as_ref()),
        summary.effort.as_ref(),
    ];
    let agent: Vec<_> = agent.into_iter().flatten().map(|part| words::name(part)).collect();
    let best = if summary.final_score.is_some() { "Best while running" } else { "Best so far (no result)" };
    let cost = summary.cost_usd.filter(|_| summary.billing == Billing::Subscription);
    let rows = [
        ("Stopped", summary.stop_reason.map(|reason| reason.to_string())),
        ("Seed", summary.baseline_score.map(words::score)),
        (best, summary.best_score.map(words::score)),
        ("Reference", summary.reference_score.map(words::score)),
        ("Agent", Some(agent.join(", "))),
        ("Skill hash", summary.skill_sha256.as_ref().map(|hash| text::one_line(hash, 12))),
        ("Agent's time", Some(words::duration(summary.agent_seconds))),
        ("Turns", summary.actual_turns.map(|turns| turns.to_string())),
        ("Tokens", summary.usage.map(|_| words::amount(history.now().tokens as f64))),
        ("At list price", cost.map(|cost| format!("${cost:.2}"))),
        ("Isolation", summary.isolation.map(|isolation| isolation.to_string())),
        ("Task hash", Some(text::one_line(&summary.task_hash, 12))),
        ("Started", Some(history.state.started_at.strftime("%F %R UTC").to_string())),
    ];
    html! {
        @if summary.final_score.is_none() {
            div.notice.failed[summary.error.is_some()] {
                strong { "No result: " (summary.status) "." }
                @if let Some(error) = &summary.error { (passage(error, limit)) }
            }
        }
        dl.facts { @for (name, value) in rows { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } } }
        @for (flag, detail) in &history.state.flags { p.note { (words::flag(&flag.to_string())) " " (text::one_line(detail, limit / 2)) } }
        @if let Some(command) = &summary.command { (passage(command, limit)) }
    }
}

/// In about `room` bytes.
pub fn checkpoints(dir: &Path, history: &History, room: usize) -> Markup {
    let state = &history.state;
    let shown = history.chief_checkpoints(room / (2 * ROW_BYTES));
    let (mut rows, mut previous, mut left) = (Vec::new(), None, room);
    for (index, number) in shown.iter().copied().enumerate() {
        let (version, share) = (history.solution(dir, number), left / (shown.len() - index));
        let (before, old) = previous.as_ref().map(|(before, old)| (*before, old)).unzip();
        let diff = version
            .as_ref()
            .map(|new| Diff::between(old, new, share.saturating_sub(ROW_BYTES + (share / 8).min(4000))));
        let verdict = state.checkpoints.get(&number).and_then(|checkpoint| checkpoint.verdict.as_ref());
        let row = html! {
            details.checkpoint {
                summary {
                    span { @if number == 0 { "seed" } @else { (number) } }
                    span.quiet { (words::duration(history.captures.get(&number).map_or(0.0, |at| at.seconds))) }
                    span { (score(verdict)) }
                    span.quiet { @if let (Ok(diff), Some(_)) = (&diff, before) { "+" (diff.added) " −" (diff.removed) " lines" } }
                    span {
                        @if state.best == Some(number) { span.tag { "best" } }
                        @if let Some(again) = state.confirmations.get(&number) { " in a fresh container: " (score(Some(again))) }
                    }
                }
                @if let Some(verdict) = verdict { (remarks(verdict, history.feedback(dir, number).as_ref().unwrap_or(&verdict.feedback), share / 8)) }
                @match &diff {
                    Ok(diff) => { @if let Some(before) = before { p.note { "Against checkpoint " (before) ":" } } (diff.markup()) },
                    Err(_) => p.notice.failed { "The stored solution is missing, or is not the one that was scored." },
                }
            }
        };
        left = left.saturating_sub(row.0.len());
        rows.push(row);
        previous = version.ok().map(|version| (number, version)).or(previous);
    }
    html! {
        @if let Some(verdict) = &state.verification { p { "The task's tests gave " (score(Some(verdict))) } (remarks(verdict, &verdict.feedback, room / 8)) }
        @if state.checkpoints.len() > rows.len() { (cut(&count(state.checkpoints.len() - rows.len(), "earlier checkpoint"))) }
        @for row in rows { (row) }
    }
}

fn score(verdict: Option<&Verdict>) -> Markup {
    html! {
        @match verdict.map(Verdict::valid_score) {
            Some(Some(score)) => (words::score(score)),
            Some(None) => span.tag.failed { "invalid" },
            None => span.none { "not scored" },
        }
    }
}

fn remarks(verdict: &Verdict, feedback: &str, limit: usize) -> Markup {
    let shown = (limit / 30).clamp(1, MAX_METRICS);
    let metric = |(name, value): (&String, &Option<f64>)| {
        format!("{} {}", text::one_line(name, 40), value.map_or("none".into(), words::score))
    };
    html! {
        @if !verdict.metrics.is_empty() {
            p.note {
                (verdict.metrics.iter().take(shown).map(metric).collect::<Vec<_>>().join(" · "))
                @if verdict.metrics.len() > shown { " · and " (verdict.metrics.len() - shown) " more" }
            }
        }
        @if !feedback.is_empty() { (passage(feedback, limit.clamp(80, 4000))) }
    }
}

/// The latest that fit in `room` bytes.
pub fn steps(history: &History, room: usize) -> Markup {
    let (limit, mut left) = ((room / history.steps.len().max(1) / 2).clamp(120, 4000), room);
    let rows = history.steps.iter().rev().map(|(turn, step)| {
        html! { div class={"step " (step.kind())} { span.quiet { (turn) } span.quiet { (step.kind()) } div { (passage(&step.words(), limit)) } } }
    });
    let rows: Vec<_> =
        rows.map_while(|row| left.checked_sub(row.0.len()).map(|rest| left = rest).map(|()| row)).collect();
    let earlier = history.earlier_steps + history.steps.len() - rows.len();
    html! {
        @if earlier > 0 { (cut(&count(earlier, "earlier step"))) }
        @for row in rows.iter().rev() { (row) }
    }
}
