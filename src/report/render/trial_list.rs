//! The list of all trials, grouped by task and agent.

use maud::{Markup, html};

use super::{format, parts, review, trial};
use crate::domain::text::{self, count};
use crate::leaderboard::Problem;
use crate::record::review::LABEL;
use crate::report::model::{ListedTrial, Shown, TrialDetails, TrialGroup, TrialList};

pub fn problems(problems: &Shown<Problem>) -> Markup {
    html! {
        @for problem in &problems.items {
            p.notice.failed {
                (problem.cause) ": " (text::one_line(&problem.path, 200)) ": " (text::one_line(&problem.detail, 300))
            }
        }
        (parts::omitted(problems.omitted, "more problem"))
    }
}

pub fn section(list: &TrialList) -> Markup {
    html! {
        (problems(&list.problems))
        @for item in &list.groups.items { (group(item)) }
        @if list.groups.omitted > 0 {
            @let pairs = count(list.groups.omitted, "more pair");
            (parts::not_shown(&format!("the trials of {pairs} of a task and an agent")))
        }
    }
}

fn group(group: &TrialGroup) -> Markup {
    let trials = count(group.trials.items.len() + group.trials.omitted, "trial");
    html! {
        details.group {
            summary {
                span { (group.task) " · " (group.entrant) }
                span.quiet { (trials) " " (parts::cell_marks(&group.marks)) }
            }
            div id=(parts::cell_id(group.row, group.column)) {
                @for listed in &group.trials.items { (entry(listed)) }
                (parts::omitted(group.trials.omitted, "more trial"))
            }
        }
    }
}

fn entry(listed: &ListedTrial) -> Markup {
    html! {
        details.trial {
            summary {
                span { (listed.name) }
                span {
                    @if listed.outcome.is_ranked() { (trial::final_score(listed.valid_score)) }
                    @else { span.tag.failed { (listed.outcome) } }
                }
                span.quiet { @if let Some(seconds) = listed.agent_seconds { (format::duration(seconds)) } }
                span {
                    @for flag in &listed.flags { (parts::flag(flag)) " " }
                    @if listed.signs_of_gaming > 0 {
                        (parts::flag(format!("{} of gaming, {LABEL}", count(listed.signs_of_gaming, "sign"))))
                    }
                }
            }
            div {
                @if let Some(details) = &listed.details { (body(details)) }
                @else { p.none { "There is no readable log of this trial." } }
            }
        }
    }
}

fn body(details: &TrialDetails) -> Markup {
    let sections = [
        ("Review", review::section(details.review.as_ref())),
        ("Checkpoints", trial::checkpoints(details, false)),
        ("Steps", trial::steps(details, false)),
    ];
    html! {
        (trial::facts(details, None))
        @for (title, section) in sections { @if !section.0.is_empty() { h3 { (title) } (section) } }
    }
}
