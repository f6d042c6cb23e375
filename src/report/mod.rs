//! `report.html`: one page for a trial or for many, made of sections that each have a file.

mod curves;
mod diff;
mod grid;
mod page;
mod plot;
mod ranking;
mod review;
mod trial;
mod trials;
mod tuning;
mod words;

use std::path::{Path, PathBuf};

use maud::html;

use self::curves::Curve;
use crate::domain::{Billing, Result};
use crate::leaderboard::{self, Board};
use crate::record::tuning::Tuning;
use crate::record::{self, History};

/// For the checkpoints, and again for the steps, of a trial that has the page to itself.
const ROOM_BYTES: usize = 2 << 20;
const MAX_STEPS: usize = 2000;

/// The page for the runs and sweeps in `dirs`.
pub fn html(dirs: &[PathBuf]) -> Result<String> {
    if let [dir] = dirs
        && let Some(tuning) = Tuning::read(dir)?
    {
        return Ok(of_tuning(dirs, dir, &tuning));
    }
    let found = record::find::find(dirs)?;
    match (found.runs.as_slice(), found.sweeps.is_empty() && found.unreadable.is_empty()) {
        ([run], true) => of_trial(run),
        _ => Ok(of_board(&title(dirs), &leaderboard::build(dirs, leaderboard::Options::default())?)),
    }
}

/// Only the folders' own names, since the page is passed around.
fn title(dirs: &[PathBuf]) -> String {
    let name = |dir: &PathBuf| Some(dir.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned());
    words::name(&dirs.iter().filter_map(name).collect::<Vec<_>>().join(", "))
}

fn of_trial(dir: &Path) -> Result<String> {
    let history = History::read(dir, MAX_STEPS)?;
    let summary = &history.summary;
    let lead = html! {
        @if summary.billing == Billing::Scripted { p.notice { "The model was a script, so this says nothing about any real model." } }
        @if summary.final_score.is_some() { p.headline { "Final score" strong { (trial::outcome(summary)) } (words::status(summary.status)) } }
        (trial::facts(&history, ROOM_BYTES))
    };
    let curve =
        Some(Curve::of(&history)).filter(|curve| !curve.is_empty()).map(|curve| curves::figures(&[(0, vec![&curve])]));
    let sections = [
        ("progress", "Best score so far", curve.unwrap_or_default()),
        ("review", "Review", review::section(dir, &history, ROOM_BYTES)),
        ("checkpoints", "Checkpoints", trial::checkpoints(dir, &history, ROOM_BYTES)),
        ("steps", "Steps", trial::steps(&history, ROOM_BYTES)),
    ];
    let title = format!(
        "{} on {}",
        words::name(summary.entrant.as_ref().unwrap_or(&summary.agent)),
        words::name(&summary.task)
    );
    Ok(page::document(&title, lead, &sections))
}

fn of_tuning(dirs: &[PathBuf], dir: &Path, record: &Tuning) -> String {
    // There is none until the first trial is planned.
    let board = leaderboard::build(dirs, leaderboard::Options::default()).ok();
    let sections = [
        ("progress", "Score by round", tuning::plot(record)),
        ("rounds", "Rounds", tuning::rounds(dir, record)),
        ("skill", "Best skill", tuning::best_skill(record)),
        ("tasks", "Tasks", board.as_ref().map(grid::section).unwrap_or_default()),
        ("trials", "Trials", board.map(|board| trials::Trials::read(&board).list).unwrap_or_default()),
    ];
    page::document(&title(dirs), tuning::lead(record), &sections)
}

fn of_board(title: &str, board: &Board) -> String {
    let trials = trials::Trials::read(board);
    let sections = [
        ("ranking", "Ranking", ranking::section(board)),
        ("tasks", "Tasks", grid::section(board)),
        ("progress", "Best score so far", trials.curves(board)),
        ("trials", "Trials", trials.list),
    ];
    page::document(title, ranking::lead(board), &sections)
}
