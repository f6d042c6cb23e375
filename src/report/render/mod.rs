//! Turns the model of a page into HTML. Nothing here reads the disk, and `maud` escapes every text.

mod curves;
mod document;
mod format;
mod grid;
mod parts;
mod plot;
mod ranking;
mod review;
mod trial;
mod trial_list;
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
        ("checkpoints", "Checkpoints", trial::checkpoints(details)),
        ("steps", "Steps", trial::steps(&details.steps)),
    ];
    document::render(title, trial::lead(details), &sections)
}

fn board_page(title: &str, page: &BoardPage) -> String {
    let sections = [
        ("ranking", "Ranking", ranking::section(&page.ranking)),
        ("tasks", "Tasks", grid::section(&page.grid)),
        ("progress", "Best score so far", curves::section(&page.progress, &page.ranking.entrants)),
        ("trials", "Trials", trial_list::section(&page.trials)),
    ];
    document::render(title, ranking::lead(&page.ranking), &sections)
}

fn tuning_page(title: &str, page: &TuningPage) -> String {
    let trials = page.trials.as_ref();
    let sections = [
        ("progress", "Score by round", tuning::plot(&page.rounds)),
        ("rounds", "Rounds", tuning::rounds(page)),
        ("skill", "Best skill", tuning::best_skill(page.best_skill.as_ref())),
        ("tasks", "Tasks", trials.map(|(grid, _)| grid::section(grid)).unwrap_or_default()),
        ("trials", "Trials", trials.map(|(_, list)| trial_list::section(list)).unwrap_or_default()),
    ];
    document::render(title, tuning::lead(page), &sections)
}
