//! Turns the model of a page into HTML. Nothing here reads the disk, and `maud` escapes every text.

mod curves;
mod document;
pub mod figures;
mod format;
mod grid;
pub mod live;
mod parts;
mod plot;
mod ranking;
mod review;
mod trial;
mod trial_list;
mod trial_table;
mod tuning;

use super::model::{BoardPage, Content, Curve, Page, TrialDetails, TuningPage};

pub fn page(page: &Page) -> String {
    match &page.content {
        Content::Trial { trial, curve } => trial_page(&page.title, trial, curve),
        Content::Board(board) => board_page(&page.title, board),
        Content::Tuning(tuning) => tuning_page(&page.title, tuning),
    }
}

fn trial_page(title: &str, details: &TrialDetails, curve: &Curve) -> String {
    let sections = [
        ("progress", "Best score so far", curves::of_trial(curve)),
        ("review", "Review", review::section(details.review.as_ref())),
        ("checkpoints", "Checkpoints", trial::checkpoints(details, true)),
        ("steps", "Steps", trial::steps(details, true)),
    ];
    document::render(title, trial::lead(details, None), &sections)
}

fn board_page(title: &str, page: &BoardPage) -> String {
    let sections = [
        ("ranking", "Ranking", ranking::section(&page.ranking)),
        ("tasks", "Tasks", grid::section(&page.grid, &cell_link)),
        ("progress", "Best score so far", curves::section(&page.progress, &page.ranking.entrants)),
        ("trials", "Trials", trial_list::section(&page.trials)),
    ];
    document::render(title, ranking::lead(&page.ranking), &sections)
}

fn tuning_page(title: &str, page: &TuningPage) -> String {
    let trials = page.trials.as_ref();
    let sections = [
        ("tasks", "Tasks", trials.map(|(grid, _)| grid::section(grid, &cell_link)).unwrap_or_default()),
        ("trials", "Trials", trials.map(|(_, list)| trial_list::section(list)).unwrap_or_default()),
    ];
    document::render(title, tuning::lead(page), &[&tuning::sections(page)[..], &sections].concat())
}

/// Leads from a cell of the grid to its trials, further down the page.
fn cell_link(row: usize, column: Option<usize>) -> Option<String> {
    Some(format!("#{}", parts::cell_id(row, column?)))
}
