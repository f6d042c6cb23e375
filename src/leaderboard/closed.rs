//! Sets the public results beside the private ones, on a board that `sandbox close` wrote.

use std::collections::HashMap;

use super::trials::{self, Stored};
use super::{Board, BoardTrial, PublicResult, TrialOutcome};
use crate::record::name;

/// Returns the public entries from which the stored ones were chosen, if there are any.
pub fn public_entries(stored: &mut Stored) -> Option<Stored> {
    let (mut public, mut unreadable) = (Stored::default(), Vec::new());
    for trial in stored.trials.iter().filter(|trial| trial.ranked().is_some_and(|summary| summary.is_submission())) {
        let path = trial.path.join(name::PUBLIC_SUMMARY);
        match path.exists().then(|| trials::read_summary(&path)) {
            Some(Ok(summary)) => public.trials.push(BoardTrial { summary: Some(summary), ..trial.clone() }),
            Some(Err(why)) => unreadable.push((path, why)),
            None => {}
        }
    }
    for (path, why) in unreadable {
        stored.add_problem(&path, TrialOutcome::Unreadable, why);
    }
    (!public.trials.is_empty()).then_some(public)
}

/// Gives each entrant its rank on the `public` board, and each trial and cell its score there.
pub fn add_public_results(board: &mut Board, public: &Board) {
    let entrants: HashMap<_, _> = public.entrants.iter().map(|entrant| (&entrant.name, entrant)).collect();
    for entrant in &mut board.entrants {
        entrant.public = entrants.get(&entrant.name).map(|before| PublicResult {
            rank: before.rank,
            tied: before.tied,
            mean: before.mean.map(|mean| mean.value),
            rank_change: before.rank.zip(entrant.rank).map(|(then, now)| then as i64 - now as i64),
        });
    }
    let scores: HashMap<_, _> = public.trials.iter().map(|trial| (&trial.path, trial.ranked())).collect();
    for trial in &mut board.trials {
        trial.public_score = scores.get(&trial.path).and_then(|summary| (*summary)?.valid_score());
    }
    for cell in board.tasks.iter_mut().flat_map(|task| &mut task.cells) {
        cell.public_score = cell.trials.iter().find_map(|index| board.trials[*index].public_score);
    }
}
