//! The live list of trials, with the form that filters it and the headings that sort it.

use maud::{Markup, html};

use super::{format, parts, trial};
use crate::domain::show_score;
use crate::domain::text::count;
use crate::report::address::{Address, Filter, SortKey};
use crate::report::model::live::{TrialRow, TrialTable};
use crate::report::model::short_name;

const COLUMNS: [(&str, Option<SortKey>); 7] = [
    ("Task", Some(SortKey::Task)),
    ("Agent", Some(SortKey::Agent)),
    ("Trial", None),
    ("Status", Some(SortKey::Status)),
    ("Score", Some(SortKey::Score)),
    ("Time", Some(SortKey::Time)),
    ("Started, UTC", Some(SortKey::Started)),
];

pub fn form(page: &TrialTable) -> Markup {
    let filter = &page.filter;
    let choices = [
        ("task", "Task", &filter.task, page.tasks.clone()),
        ("agent", "Agent", &filter.agent, page.entrants.iter().map(|entrant| entrant.name.clone()).collect()),
        ("status", "Status", &filter.status, page.outcomes.iter().map(ToString::to_string).collect()),
    ];
    html! {
        form action="trials" {
            @for (name, label, chosen, values) in choices {
                label {
                    (label)
                    select name=(name) {
                        option value="" { "any" }
                        @for value in &values { option value=(value) selected[value == chosen] { (short_name(value)) } }
                    }
                }
            }
            label { "Contains" input type="search" name="text" value=(filter.text); }
            @if let Some(key) = filter.sort { input type="hidden" name="sort" value=(key); }
            @if filter.reverse { input type="hidden" name="reverse" value="true"; }
            button { "Filter" }
        }
    }
}

pub fn section(page: &TrialTable) -> Markup {
    let link = |number| Address::Trials(Filter { page: Some(number), ..page.filter.clone() }).link();
    let pages = html! {
        nav.pages {
            span.quiet { (count(page.matches, "trial")) @if page.pages > 1 { ", page " (page.page) " of " (page.pages) } }
            @if page.page > 1 { a href=(link(page.page - 1)) { "Previous" } }
            @if page.page < page.pages { a href=(link(page.page + 1)) { "Next" } }
        }
    };
    html! { (pages) (table(&page.rows, Some(&page.filter))) @if page.pages > 1 { (pages) } }
}

/// Renders the rows. With a filter, the headings sort them.
pub fn table(rows: &[TrialRow], filter: Option<&Filter>) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for (name, key) in COLUMNS { th { (heading(name, filter.zip(key))) } } } }
            tbody { @for trial in rows { (row(trial)) } }
        } }
    }
}

fn heading(name: &str, sorting: Option<(&Filter, SortKey)>) -> Markup {
    let Some((filter, key)) = sorting else { return html! { (name) } };
    let is_sorted = filter.sort == Some(key);
    let next = Filter { sort: Some(key), reverse: is_sorted && !filter.reverse, page: None, ..filter.clone() };
    html! { a href=(Address::Trials(next).link()) { (name) @if is_sorted { @if filter.reverse { " ↑" } @else { " ↓" } } } }
}

fn row(row: &TrialRow) -> Markup {
    html! {
        tr {
            td { (row.task) }
            td { (row.entrant) }
            td { @if let Some(path) = &row.path { a href=(Address::of_trial(path).link()) { (row.name) } } @else { (row.name) } }
            td {
                (parts::outcome(row.outcome))
                @for flag in &row.flags { " " (parts::flag(flag)) }
                @if let Some(ending) = &row.ending { small { (ending) } }
            }
            td {
                @if row.outcome.is_ranked() { (trial::final_score(row.valid_score)) }
                @else if let Some(best) = row.best_so_far { span.none { (show_score(best)) " so far" } }
            }
            td.quiet { @if let Some(seconds) = row.agent_seconds { (format::duration(seconds)) } }
            td.quiet.time { @if let Some(time) = row.started_at { (time.strftime("%F %R")) } }
        }
    }
}
