//! Finds the submissions that a board keeps, and chooses the one that counts.

use std::path::{Path, PathBuf};

use super::Summary;
use super::places::ARCHIVE;
use super::sweep::stored_repeats;

/// Which of an entrant's submissions for a task counts. The variants' comments are their help.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Choice {
    /// The latest valid submission
    #[default]
    Latest,
    /// The submission with the best score on the board, and the earliest of equals
    Best,
}

impl Choice {
    /// Chooses between the `standing` entry at `place` and the archived ones, which `read` reads if they are needed.
    pub fn among<T>(
        self,
        place: &Path,
        standing: T,
        read: impl FnMut(PathBuf) -> Option<T>,
        summary_of: impl Fn(&T) -> &Summary,
    ) -> T {
        let Summary { direction, task_hash, entrant, .. } = summary_of(&standing).clone();
        let score = |entry: &T| summary_of(entry).valid_score();
        if self == Self::Latest && score(&standing).is_some() {
            return standing;
        }
        let is_alike =
            |other: &Summary| other.is_submission() && (&other.task_hash, &other.entrant) == (&task_hash, &entrant);
        let mut valid: Vec<T> = archived(place).into_iter().filter_map(read).collect();
        valid.retain(|entry| is_alike(summary_of(entry)) && score(entry).is_some());
        valid.sort_by_cached_key(|entry| summary_of(entry).started_at.parse::<jiff::Timestamp>().ok());
        if self == Self::Latest {
            return valid.pop().unwrap_or(standing);
        }
        // This goes from the latest to the earliest, so the earlier of two equals wins.
        valid.into_iter().rfold(standing, |later, earlier| match score(&later).zip(score(&earlier)) {
            Some((ours, theirs)) if direction.is_better(ours, theirs) => later,
            _ => earlier,
        })
    }
}

/// Lists the archived runs of `place`, which is `BOARD/<task>/<entrant>/1`.
pub fn archived(place: &Path) -> Vec<PathBuf> {
    // The user may have named a folder within the board.
    let is_within = place.iter().rev().take(3).filter(|part| !part.as_encoded_bytes().starts_with(b".")).count() < 3;
    let place = if is_within { place.canonicalize().unwrap_or_default() } else { place.to_owned() };
    let Some(board) = place.ancestors().nth(3) else { return Vec::new() };
    let folder = board.join(ARCHIVE).join(place.strip_prefix(board).unwrap_or(&place));
    let mut numbers = stored_repeats(&folder);
    numbers.sort_unstable();
    numbers.into_iter().map(|number| folder.join(number.to_string())).collect()
}

/// Lists the place of each entrant in a task's folder on a board.
pub fn places(task_folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    task_folder.read_dir().into_iter().flatten().flatten().map(|entrant| entrant.path().join("1"))
}
