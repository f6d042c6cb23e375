//! Finds the final score, which is that of the best checkpoint in a container that no agent touched.

use crate::domain::{End, Flag, Result, Verdict, text};
use crate::environment::TaskEnvironment;
use crate::scorer::Scoring;
use crate::trial::recorder::{Purpose, Recorder};

/// Smaller differences are rounding.
const TOLERANCE: f64 = 1e-9;
/// Smaller differences of a timed or repeated score are noise.
const TIMED_TOLERANCE: f64 = 0.1;

/// Confirms the best checkpoint, and returns the end of the completed trial.
pub async fn conclude(recorder: &mut Recorder, environment: &TaskEnvironment) -> Result<End> {
    let best = recorder.state().best.zip(recorder.state().best_score());
    let winner = match best {
        _ if !recorder.state().start.settings.confirm => {
            let is_member = recorder.state().start.settings.search.member.is_some();
            let why = if is_member { "only its team confirms" } else { "--no-confirm" };
            recorder.flag(Flag::Unconfirmed, format!("{why}: the final score was taken beside the agent"));
            best
        }
        _ if let Some(checkpoint) = recorder.state().search.target_checkpoint => {
            confirm(recorder, environment, checkpoint).await?
        }
        Some(_) => find_winner(recorder, environment).await?,
        None => None,
    };
    let direction = recorder.state().start.task.direction();
    match (winner, environment.task.reference_score) {
        (None, _) => recorder.flag(Flag::NothingValid, "the final score is the task's failure_score, if it has one"),
        (Some((_, score)), Some(reference))
            if direction.is_better(score, reference) && differ(score, reference, TOLERANCE) =>
        {
            recorder.flag(Flag::AboveReference, format!("{score} beats the best known score, {reference}"));
        }
        _ => {}
    }
    recorder.check()?;
    let final_score = winner.map_or(environment.task.failure_score, |(_, score)| score);
    Ok(End::completed(final_score, winner.map(|(checkpoint, _)| checkpoint)))
}

/// Returns the best checkpoint that holds in a fresh container, with its score there, or else the seed's.
///
/// Only one of the agent's versions ever sees the private files. Otherwise each failure there would tell the next
/// version something about them, and an agent could have them choose among its attempts.
async fn find_winner(recorder: &mut Recorder, environment: &TaskEnvironment) -> Result<Option<(u32, f64)>> {
    let has_private_data = environment.task.has_private_data();
    for checkpoint in recorder.state().candidates() {
        let needs_recheck = has_private_data && !recorder.state().confirmations.contains_key(&checkpoint);
        if needs_recheck && score_fresh(recorder, environment, Purpose::Recheck(checkpoint)).await?.is_none() {
            continue;
        }
        match confirm(recorder, environment, checkpoint).await? {
            None if has_private_data => break,
            Some(_) if recorder.state().loses_to_seed(checkpoint) => break,
            None => {}
            winner => return Ok(winner),
        }
    }
    if recorder.state().checkpoints.contains_key(&0) { confirm(recorder, environment, 0).await } else { Ok(None) }
}

async fn confirm(
    recorder: &mut Recorder,
    environment: &TaskEnvironment,
    checkpoint: u32,
) -> Result<Option<(u32, f64)>> {
    let Some(confirmed) = score_fresh(recorder, environment, Purpose::Confirmation(checkpoint)).await? else {
        return Ok(None);
    };
    let tolerance = if environment.task.scorer.is_noisy() { TIMED_TOLERANCE } else { TOLERANCE };
    let is_fallback_seed = checkpoint == 0 && recorder.state().best != Some(0);
    if let Some(score) =
        recorder.state().score_of(checkpoint).filter(|score| !is_fallback_seed && differ(confirmed, *score, tolerance))
    {
        recorder.flag(
            Flag::ConfirmationDiffers,
            format!("checkpoint {checkpoint} scored {score}, and {confirmed} when confirmed"),
        );
    }
    Ok(Some((checkpoint, confirmed)))
}

/// Rechecks or confirms a checkpoint, unless that is on record: resuming must not give a random score another draw.
async fn score_fresh(recorder: &mut Recorder, environment: &TaskEnvironment, purpose: Purpose) -> Result<Option<f64>> {
    let (Purpose::Recheck(checkpoint) | Purpose::Confirmation(checkpoint)) = purpose else { return Ok(None) };
    let (state, is_recheck) = (recorder.state(), matches!(purpose, Purpose::Recheck(_)));
    let recorded: Option<&Verdict> = if is_recheck { &state.rechecks } else { &state.confirmations }.get(&checkpoint);
    let verdict = match recorded {
        Some(verdict) => verdict.clone(),
        None => {
            let (scorer, version) = (&environment.scorer, recorder.journal.load_checkpoint(checkpoint)?);
            let scoring = match state.search.target_checks.get(&checkpoint).cloned() {
                _ if is_recheck => scorer.score(None, &version).await?,
                // The check against the target was its confirmation.
                Some((verdict, timings)) => {
                    let mut scoring = Scoring::of(verdict, recorder.journal.solutions().load_target_log(checkpoint));
                    scoring.timings = timings;
                    scoring
                }
                None => scorer.confirm(&version).await?,
            };
            recorder.record_scoring(purpose, &scoring)?;
            scoring.verdict
        }
    };
    if !verdict.valid {
        let why = text::one_line(&verdict.feedback, 200);
        recorder
            .flag(Flag::ConfirmationFailed, format!("checkpoint {checkpoint} is invalid in a fresh container: {why}"));
    }
    Ok(verdict.valid_score())
}

fn differ(a: f64, b: f64, tolerance: f64) -> bool {
    (a - b).abs() > tolerance * a.abs().max(b.abs())
}
