//! What the scorings of a task's seed tell: the score that is normalised to 0, and whether the task is deterministic.

use super::BoardTrial;
use super::trials::{self, Stored};
use crate::domain::Flag;
use crate::record::Summary;

/// The seed's score, taken in the way that the final scores of a pool were.
pub enum SeedScore {
    /// It is `None` if the task has no valid seed.
    Known(Option<f64>),
    /// The final scores are from private data, and the seed was only scored without them.
    OnlyPublic,
}

/// Finds the seed's score for the completed trials of a pool, of which the earliest come first.
pub fn score(stored: &Stored, hash: &str, completed: &[(&BoardTrial, &Summary)]) -> SeedScore {
    let summaries = || completed.iter().map(|(_, summary)| *summary);
    let public = summaries().find_map(|summary| summary.baseline_score);
    if summaries().any(|summary| summary.has(Flag::Unconfirmed)) {
        return SeedScore::Known(public);
    }
    let planned = completed.iter().find_map(|(trial, _)| {
        stored.planned_task(&trial.path).filter(|task| task.hash == hash).and_then(|task| task.seed.as_ref())
    });
    if let Some(verdict) = planned {
        return SeedScore::Known(verdict.valid_score());
    }
    if public.is_none() || !has_private_data(completed) {
        return SeedScore::Known(public);
    }
    // A submission scores the seed with the private data, and so does a trial that ends with the seed.
    let private = summaries().find_map(|summary| match summary.final_checkpoint {
        _ if summary.is_submission() => Some(summary.baseline_score),
        Some(0) => Some(summary.valid_score()),
        _ => None,
    });
    private.map_or(SeedScore::OnlyPublic, SeedScore::Known)
}

/// Whether a confirmation of the task sees private data. Where the record does not say, the sign of it is a score that
/// changed when it was confirmed.
fn has_private_data(completed: &[(&BoardTrial, &Summary)]) -> bool {
    let recorded = completed.iter().find_map(|(trial, _)| trials::start(trial)?.task.has_private_data);
    recorded.unwrap_or_else(|| completed.iter().any(|(_, summary)| summary.has(Flag::ConfirmationDiffers)))
}

/// Whether a file would get the same score again: the task is not timed, and each submission gave the seed one score.
pub fn is_deterministic(completed: &[(&BoardTrial, &Summary)]) -> bool {
    let submissions = completed.iter().filter(|(_, summary)| summary.is_submission());
    let seeds: Vec<f64> = submissions.filter_map(|(_, summary)| summary.baseline_score).collect();
    !completed.iter().any(|(_, summary)| summary.timed)
        && seeds.iter().all(|seed| (seed - seeds[0]).abs() <= 1e-9 * seed.abs())
}
