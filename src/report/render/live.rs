//! The live pages: the overview, the list of trials, and one trial.

use maud::{Markup, html};

use super::document::{self, Section};
use super::{curves, grid, parts, ranking, review, trial, trial_list, trial_table, tuning};
use crate::leaderboard::Entrant;
use crate::report::address::{Address, Filter, TrialAddress};
use crate::report::limits::LIVE_CHECKPOINTS;
use crate::report::model::Progress;
use crate::report::model::live::{LiveTrial, Overview, TrialTable};

const RUNNING_NOTE: &str = "Medians over the running trials, of scores that are not confirmed yet.";

pub fn overview(title: &str, page: &Overview) -> String {
    let entrants = &page.ranking.entrants;
    let running = html! {
        @if !page.running.items.is_empty() {
            (trial_table::table(&page.running.items, None))
            (parts::omitted(page.running.omitted, "more trial"))
            @if let Some(progress) = &page.running_progress { (curves::noted(progress, entrants, RUNNING_NOTE)) }
        }
    };
    let link = |row: usize, column: Option<usize>| {
        let task = page.grid.rows.items[row].label.clone();
        let agent = column.map(|column| entrants[column].name.clone()).unwrap_or_default();
        Some(Address::Trials(Filter { task, agent, ..Filter::default() }).link())
    };
    let (lead, mut sections): (_, Vec<Section>) = match &page.tuning {
        Some(page) => (tuning::lead(page), tuning::sections(page).into()),
        None => (ranking::lead(&page.ranking), vec![("ranking", "Ranking", ranking::section(&page.ranking))]),
    };
    sections.extend([("tasks", "Tasks", grid::section(&page.grid, &link)), ("running", "Running", running)]);
    if page.tuning.is_none() {
        let hint = "Choose a task or a cell above for its plots.";
        sections.push(("progress", "Best score so far", plots(page.progress.as_ref(), entrants, hint)));
    }
    document::live(title, links(), html! { (lead) (trial_list::problems(&page.problems)) }, &sections)
}

pub fn trials(title: &str, page: &TrialTable) -> String {
    let progress = plots(page.progress.as_ref(), &page.entrants, "Choose an agent for its plots.");
    let sections = [("progress", "Best score so far", progress), ("trials", "Trials", trial_table::section(page))];
    document::live(title, links(), trial_table::form(page), &sections)
}

fn plots(progress: Option<&Progress>, entrants: &[Entrant], hint: &str) -> Markup {
    html! {
        @if let Some(progress) = progress { (curves::section(progress, entrants)) }
        @else { p.note { "There are too many trials to plot at once. " (hint) } }
    }
}

pub fn trial(page: &LiveTrial) -> String {
    let (address, details) = (&page.address, &page.details);
    let of_member = |member| Address::Trial(TrialAddress { member, from: None, ..address.clone() }).link();
    let links = html! {
        @if !address.path.is_empty() { (links()) }
        @if address.member.is_some() { a href=(of_member(None)) { "Team" } }
    };
    let steps = trial::steps(details, true);
    let work = html! {
        div.beside {
            div { h3 { "Checkpoints" } (checkpoint_pages(page)) (trial::checkpoints(details, true)) }
            @if !steps.0.is_empty() { div { h3 { "Steps" } (steps) } }
        }
    };
    let sections = [
        ("progress", "Best score so far", curves::of_trial(&page.curve)),
        ("review", "Review", review::section(details.review.as_ref())),
        ("work", "Work", work),
    ];
    document::live(&page.title, links, trial::lead(details, Some(&|member| of_member(Some(member)))), &sections)
}

/// Links to each range of checkpoints, if one page cannot hold them all.
fn checkpoint_pages(page: &LiveTrial) -> Markup {
    let link = |from| Address::Trial(TrialAddress { from, ..page.address.clone() }).link();
    html! {
        @if page.checkpoints > LIVE_CHECKPOINTS {
            nav.pages {
                @for first in (0..page.checkpoints as u32).step_by(LIVE_CHECKPOINTS) {
                    a href=(link(Some(first))) { "from " (first) }
                }
                a href=(link(None)) { "latest" }
            }
        }
    }
}

pub fn problem(title: &str, cause: &str) -> String {
    let notice = html! { p.notice { "Nothing to show yet: " (crate::domain::text::one_line(cause, 600)) } };
    document::live(title, Markup::default(), notice, &[])
}

fn links() -> Markup {
    html! {
        a href=(Address::Overview.link()) { "Overview" }
        a href=(Address::Trials(Filter::default()).link()) { "All trials" }
    }
}
