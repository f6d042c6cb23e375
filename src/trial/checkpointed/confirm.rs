//! Finds the final score, which is that of the best checkpoint in a container that no agent touched.

use crate::domain::{End, Flag, Result, text};
use crate::environment::TaskEnvironment;
use crate::trial::recorder::{Purpose, Recorder};

/// Smaller differences are rounding.
const TOLERANCE: f64 = 1e-9;
/// Smaller differences of a timed score are noise.
const TIMED_TOLERANCE: f64 = 0.1;

/// Confirms the best checkpoint, and returns the end of the completed trial.
pub async fn conclude(recorder: &mut Recorder, environment: &TaskEnvironment) -> Result<End> {
    let best = recorder.state().best.zip(recorder.state().best_score());
    let winner = match best {
        _ if !recorder.state().start.settings.confirm => {
            recorder.flag(Flag::Unconfirmed, "--no-confirm: the final score was taken beside the agent");
            best
        }
        Some((checkpoint, score)) => confirm_best(recorder, environment, checkpoint, score).await?,
        None => None,
    };
    let direction = recorder.state().start.task.direction();
    match (winner, environment.task.reference_score) {
        (None, _) => recorder.flag(Flag::NothingValid, "the final score is the task's failure_score"),
        (Some((_, score)), Some(reference))
            if direction.is_better(score, reference) && differ(score, reference, TOLERANCE) =>
        {
            recorder.flag(Flag::AboveReference, format!("{score} is above the best known score, {reference}"));
        }
        _ => {}
    }
    recorder.check()?;
    let final_score = winner.map_or(environment.task.failure_score, |(_, score)| score);
    Ok(End::completed(final_score, winner.map(|(checkpoint, _)| checkpoint)))
}

async fn confirm_best(
    recorder: &mut Recorder,
    environment: &TaskEnvironment,
    best: u32,
    score: f64,
) -> Result<Option<(u32, f64)>> {
    if let Some(confirmed) = confirmed_score(recorder, environment, best, false).await? {
        if differ(confirmed, score, if environment.task.scorer.timed { TIMED_TOLERANCE } else { TOLERANCE }) {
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
    if best == 0 || environment.task.solution.seed.is_none() {
        return Ok(None);
    }
    Ok(confirmed_score(recorder, environment, 0, true).await?.map(|score| (0, score)))
}

/// Confirms a checkpoint, unless that is on record: resuming must not give a random score another draw.
async fn confirmed_score(
    recorder: &mut Recorder,
    environment: &TaskEnvironment,
    checkpoint: u32,
    is_fallback: bool,
) -> Result<Option<f64>> {
    if let Some(verdict) = recorder.state().confirmations.get(&checkpoint) {
        return Ok(verdict.valid_score());
    }
    let scoring = environment.scorer.confirm(&recorder.journal.load_checkpoint(checkpoint)?).await?;
    recorder.record_scoring(Purpose::Confirmation { checkpoint, is_fallback }, &scoring)?;
    Ok(scoring.verdict.valid_score())
}

fn differ(a: f64, b: f64, tolerance: f64) -> bool {
    (a - b).abs() > tolerance * a.abs().max(b.abs())
}
