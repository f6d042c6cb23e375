//! One trial: its result, its checkpoints with their diffs, and its steps.

use maud::{Markup, html};

use super::{format, parts};
use crate::domain::{Billing, MemberSummary, Spread, show_score, text};
use crate::report::model::{Checkpoint, Diff, DiffLine, Score, Scoring, TrialDetails, short_name};

/// Returns the address of the page of a team's member, where such pages exist.
type MemberLink<'a> = Option<&'a dyn Fn(u32) -> String>;

/// Renders what stands above all sections of a trial's own page.
pub fn lead(trial: &TrialDetails, member_link: MemberLink) -> Markup {
    let summary = &trial.summary;
    html! {
        @if summary.billing == Billing::Scripted {
            p.notice { "The model was a script, so this says nothing about any real model." }
        }
        @if summary.is_completed() {
            p.headline { "Final score" strong { (final_score(summary.valid_score())) } (parts::status(summary.status)) }
        }
        (facts(trial, member_link))
    }
}

/// Renders the final score of a completed trial, which is `None` if nothing was valid.
pub fn final_score(score: Option<f64>) -> Markup {
    html! { @if let Some(score) = score { (show_score(score)) } @else { span.none { "nothing valid" } } }
}

pub fn facts(trial: &TrialDetails, member_link: MemberLink) -> Markup {
    let summary = &trial.summary;
    let agent = [
        Some(&summary.agent),
        summary.agent_version.as_ref(),
        summary.served_model.as_ref().or(summary.model.as_ref()),
        summary.effort.as_ref(),
    ];
    let agent: Vec<_> = agent.into_iter().flatten().map(|part| short_name(part)).collect();
    let best = if summary.is_completed() { "Best while running" } else { "Best so far (no result)" };
    let cost = summary.cost_usd.filter(|_| summary.billing == Billing::Subscription);
    let rows = [
        ("Stopped", summary.stop_reason.map(|reason| reason.to_string())),
        ("Seed", summary.baseline_score.map(show_score)),
        ("From", summary.parent.as_ref().map(|parent| text::one_line(&parent.to_string_lossy(), 200))),
        ("Start", summary.start_score.map(show_score)),
        (best, summary.best_score.map(show_score)),
        ("Better is", (!summary.direction.is_default()).then(|| summary.direction.comparative().into())),
        ("Improvement", summary.describe_improvement()),
        ("Spread", summary.spread.map(Spread::describe)),
        ("Cause", summary.invalid_cause.map(|cause| cause.to_string())),
        ("Reference", summary.reference_score.map(show_score)),
        (
            "Agent",
            Some(if summary.members.is_empty() {
                agent.join(", ")
            } else {
                format!("a team of {}", summary.team_size)
            }),
        ),
        ("Continuations", summary.keep_going.then(|| summary.continuations.to_string())),
        ("Skill hash", summary.skill_sha256.as_ref().map(|hash| text::one_line(hash, 12))),
        ("Files hash", summary.agent_files_sha256.as_ref().map(|hash| text::one_line(hash, 12))),
        ("Agent's time", Some(format::duration(summary.agent_seconds))),
        ("Turns", summary.actual_turns.map(|turns| turns.to_string())),
        ("Tokens", summary.total_tokens().map(|tokens| format::amount(tokens as f64))),
        ("At list price", cost.map(|cost| format!("${cost:.2}"))),
        ("Isolation", summary.isolation.map(|isolation| isolation.to_string())),
        ("Task hash", Some(text::one_line(&summary.task_hash, 12))),
        ("Started", Some(trial.started_at.strftime("%F %R UTC").to_string())),
    ];
    html! {
        @if !summary.is_completed() {
            div.notice.failed[trial.error.is_some()] {
                strong { "No result: " (summary.status) "." }
                @if let Some(error) = &trial.error { (parts::excerpt(error)) }
            }
        }
        dl.facts { @for (name, value) in rows { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } } }
        @for (flag, reason) in &trial.flags { p.note { (parts::flag(flag)) " " (reason) } }
        @if !summary.members.is_empty() { (members(&summary.members, member_link)) }
        @else if let Some(command) = &trial.command { (parts::excerpt(command)) }
    }
}

fn members(members: &[MemberSummary], link: MemberLink) -> Markup {
    html! {
        div.scroll { table {
            thead { tr {
                th { "Member" } th { "Agent" } th { "Status" }
                @for name in ["Best", "Checkpoints", "Turns", "Continuations"] { th.number { (name) } }
            } }
            tbody { @for member in members { tr {
                th scope="row" {
                    @if let Some(link) = link { a href=(link(member.member)) { "member " (member.member) } }
                    @else { (member.member) }
                }
                td { (short_name(&member.description())) }
                td { (parts::status(member.status)) @if let Some(reason) = member.stop_reason { " " (reason) } }
                td.number { @if let Some(score) = member.best_score { (show_score(score)) } }
                @for count in [member.checkpoints_scored, member.turns, member.continuations] { td.number { (count) } }
            } } }
        } }
        @if link.is_none() {
            p.note { "Each member's steps are in the report of its own run, below " code { "members/" } "." }
        }
    }
}

/// Renders the checkpoints. Where the trial `is_alone` on its page, each has an id.
pub fn checkpoints(trial: &TrialDetails, is_alone: bool) -> Markup {
    html! {
        @if let Some(tests) = &trial.tests { p { "The task's tests gave " (score(tests.score)) } (remarks(tests)) }
        (parts::omitted(trial.checkpoints.omitted, "other checkpoint"))
        @for item in &trial.checkpoints.items { (checkpoint(item, is_alone)) }
    }
}

fn checkpoint_id(checkpoint: &Checkpoint) -> String {
    format!("checkpoint-{}", checkpoint.number)
}

fn checkpoint(checkpoint: &Checkpoint, has_id: bool) -> Markup {
    let changes = checkpoint.diff.as_ref().filter(|_| checkpoint.compared_with.is_some());
    html! {
        details.checkpoint id=[has_id.then(|| checkpoint_id(checkpoint))] {
            summary {
                span { @if checkpoint.number == 0 { "seed" } @else { (checkpoint.number) } }
                span.quiet { (format::duration(checkpoint.seconds)) }
                span {
                    @if let Some(scoring) = &checkpoint.scoring { (score(scoring.score)) }
                    @else { span.none { "not scored" } }
                }
                span.quiet { @if let Some(diff) = changes { "+" (diff.added) " −" (diff.removed) " lines" } }
                span {
                    @if let Some(member) = checkpoint.member { span.quiet { "member " (member) " " } }
                    @if checkpoint.is_best { span.tag { "best" } }
                    @if let Some(confirmed) = checkpoint.confirmation { " in a fresh container: " (score(confirmed)) }
                }
            }
            @if let Some(scoring) = &checkpoint.scoring { (remarks(scoring)) }
            @if let Some(changes) = &checkpoint.diff {
                @if let Some(earlier) = checkpoint.compared_with { p.note { "Against checkpoint " (earlier) ":" } }
                (diff(changes))
            } @else if checkpoint.is_source_withheld {
                (parts::not_shown("the source and the feedback, which --with-source includes"))
            } @else {
                p.notice.failed { "The stored solution is missing, or is not the one that was scored." }
            }
        }
    }
}

fn score(score: Score) -> Markup {
    match score {
        Score::Valid(score) => html! { (show_score(score)) },
        Score::Invalid => html! { span.tag.failed { "invalid" } },
    }
}

/// Renders the metrics and the feedback of a scoring.
fn remarks(scoring: &Scoring) -> Markup {
    let metric = |(name, value): &(String, Option<f64>)| format!("{name} {}", value.map_or("none".into(), show_score));
    html! {
        @if !scoring.metrics.items.is_empty() {
            p.note {
                (scoring.metrics.items.iter().map(metric).collect::<Vec<_>>().join(" · "))
                @if scoring.metrics.omitted > 0 { " · and " (scoring.metrics.omitted) " more" }
            }
        }
        @if !scoring.feedback.text.is_empty() { (parts::excerpt(&scoring.feedback)) }
    }
}

fn diff(diff: &Diff) -> Markup {
    html! {
        @if !diff.lines.items.is_empty() {
            pre.diff {
                @for (kind, line) in &diff.lines.items {
                    @match kind {
                        DiffLine::Heading => b { (line) "\n" },
                        DiffLine::Added => ins { "+" (line) "\n" },
                        DiffLine::Removed => del { "-" (line) "\n" },
                        DiffLine::Unchanged => { " " (line) "\n" },
                    }
                }
            }
        }
        (parts::omitted(diff.lines.omitted, "more line"))
    }
}

/// Renders the steps. Where the trial `is_alone` on its page, a link to each checkpoint stands where it was made.
pub fn steps(trial: &TrialDetails, is_alone: bool) -> Markup {
    let steps = &trial.steps;
    let made_after = |step| trial.checkpoints.items.iter().filter(move |it| is_alone && it.steps_before == step);
    html! {
        (parts::omitted(steps.omitted, "earlier step"))
        @for (number, step) in (steps.omitted + 1..).zip(&steps.items) {
            div class={"step " (step.kind)} {
                span.quiet { (step.turn) } span.quiet { (step.kind) } div { (parts::excerpt(&step.text)) }
            }
            @for checkpoint in made_after(number) {
                div.step.version {
                    span {} span {}
                    a href={"#" (checkpoint_id(checkpoint))} {
                        "checkpoint " (checkpoint.number)
                        @if let Some(scoring) = &checkpoint.scoring { ": " (score(scoring.score)) }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::model::Shown;

    #[test]
    fn a_diff_is_escaped_and_says_where_it_is_cut() {
        let lines = Shown { items: vec![(DiffLine::Added, "<".into())], omitted: 999 };
        assert_eq!(
            diff(&Diff { added: 1000, removed: 0, lines }).0,
            "<pre class=\"diff\"><ins>+&lt;\n</ins></pre><p class=\"cut\">Not shown: 999 more lines.</p>"
        );
    }
}
