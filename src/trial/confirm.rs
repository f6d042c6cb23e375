//! The final score: the best checkpoint's, in a container that no agent touched.

use super::recorder::Recorder;
use crate::domain::{End, EventKind, Flag, Result, Status, text};
use crate::scorer::{Scoring, ScoringService};

/// Smaller differences are rounding.
const TOLERANCE: f64 = 1e-9;
/// Smaller differences of a timed score are noise.
const TIMED_TOLERANCE: f64 = 0.1;

pub async fn conclude(recorder: &mut Recorder, judge: &ScoringService) -> Result<End> {
    let best = recorder.state().best.zip(recorder.state().best_score());
    let winner = match best {
        _ if !recorder.state().start.settings.confirm => {
            recorder.flag(Flag::Unconfirmed, "--no-confirm: the final score was taken beside the agent");
            best
        }
        Some((checkpoint, score)) => confirm_best(recorder, judge, checkpoint, score).await?,
        None => None,
    };
    match (winner, judge.task.reference_score) {
        (None, _) => recorder.flag(Flag::NothingValid, "the final score is the task's failure_score"),
        (Some((_, score)), Some(reference)) if score > reference && differ(score, reference, TOLERANCE) => {
            recorder.flag(Flag::AboveReference, format!("{score} is above the best known score, {reference}"));
        }
        _ => {}
    }
    recorder.check()?;
    Ok(End {
        status: Status::Completed,
        error: None,
        final_score: Some(winner.map_or(judge.task.failure_score, |(_, score)| score)),
        final_checkpoint: winner.map(|(checkpoint, _)| checkpoint),
        resume_at: None,
    })
}

async fn confirm_best(
    recorder: &mut Recorder,
    judge: &ScoringService,
    best: u32,
    score: f64,
) -> Result<Option<(u32, f64)>> {
    if let Some(confirmed) = confirmed_score(recorder, judge, best, false).await? {
        if differ(confirmed, score, if judge.task.scorer.timed { TIMED_TOLERANCE } else { TOLERANCE }) {
            recorder.flag(
                Flag::ConfirmationDiffers,
                format!("checkpoint {best} scored {score}, and {confirmed} when confirmed"),
            );
        }
        return Ok(Some((best, confirmed)));
    }
    let why = recorder.state().confirmations.get(&best).map(|verdict| text::one_line(&verdict.feedback, 200));
    recorder.flag(
        Flag::ConfirmationFailed,
        format!("checkpoint {best} is invalid in a fresh container: {}", why.unwrap_or_default()),
    );
    if best == 0 || judge.task.solution.seed.is_none() {
        return Ok(None);
    }
    Ok(confirmed_score(recorder, judge, 0, true).await?.map(|score| (0, score)))
}

/// A confirmation on record stands, so that resuming cannot roll the dice again.
async fn confirmed_score(
    recorder: &mut Recorder,
    judge: &ScoringService,
    checkpoint: u32,
    is_fallback: bool,
) -> Result<Option<f64>> {
    if let Some(verdict) = recorder.state().confirmations.get(&checkpoint) {
        return Ok(verdict.valid_score());
    }
    let scoring = judge.confirm(&recorder.journal.load_checkpoint(checkpoint)?).await?;
    let score = scoring.verdict.valid_score();
    record(recorder, checkpoint, is_fallback, scoring).map(|()| score)
}

pub(super) fn record(recorder: &mut Recorder, checkpoint: u32, is_fallback: bool, scoring: Scoring) -> Result<()> {
    let verdict = scoring.verdict;
    recorder.journal.solutions().store_confirmation(is_fallback, &verdict, &scoring.log)?;
    recorder.flag_if_shared(checkpoint, &verdict);
    if let Some(timings) = scoring.timings {
        if !timings.was_alone {
            recorder.flag(Flag::NotAlone, "another runner on this machine did not make way; is it suspended?");
        }
        recorder.emit(EventKind::Timed(timings));
    }
    recorder.emit(EventKind::Confirmed { checkpoint, verdict });
    Ok(())
}

fn differ(a: f64, b: f64, tolerance: f64) -> bool {
    (a - b).abs() > tolerance * a.abs().max(b.abs())
}
