//! Chooses the verdicts of a record that are scored again, and compares each with the fresh one.

use super::finding::Finding;
use crate::container::Data;
use crate::domain::{Task, Verdict};
use crate::record::State;

/// A recorded verdict that a fresh container must reproduce.
pub struct Claim<'a> {
    /// The name of what was scored, for messages.
    pub subject: String,
    pub checkpoint: u32,
    pub data: Data,
    pub verdict: &'a Verdict,
    /// Whether the record's final score comes from this verdict.
    pub is_final: bool,
}

/// Lists a record's claims: every confirmation, or the best score if the trial was to have none, and the seed's
/// score, which anchors a ranking.
pub fn claims<'a>(state: &'a State, task: &Task) -> Vec<Claim<'a>> {
    let (settings, final_checkpoint) = (&state.start.settings, state.end.as_ref().and_then(|end| end.final_checkpoint));
    let claim = |checkpoint: u32, data, verdict, is_final| {
        let subject = if checkpoint == 0 { "the seed".into() } else { format!("checkpoint {checkpoint}") };
        Claim { subject, checkpoint, data, verdict, is_final }
    };
    let scored = |number: u32, data, is_final| {
        Some(claim(number, data, state.checkpoints.get(&number)?.verdict.as_ref()?, is_final))
    };
    let confirmed = state
        .confirmations
        .iter()
        .map(|(number, verdict)| claim(*number, Data::All, verdict, final_checkpoint == Some(*number)));
    let unconfirmed =
        final_checkpoint.filter(|_| !settings.confirm).and_then(|number| scored(number, Data::Public, true));
    let seed = match settings.is_submission() {
        true => scored(0, Data::All, false),
        // A timed seed is left out, because a single timing beside other trials is too noisy to reproduce.
        false => scored(0, Data::Public, false).filter(|_| !task.scorer.is_noisy()),
    };
    // A submission with no confirmation is scored too, or cutting the confirmation out would make any entry invalid.
    let submitted =
        scored(1, Data::All, false).filter(|_| settings.is_submission() && !state.confirmations.contains_key(&1));
    // A failed recheck passes the private files on to the next version, so a false one would choose the winner.
    let failed = state.rechecks.iter().filter(|(_, verdict)| !verdict.valid);
    let rechecked = failed.map(|(number, verdict)| claim(*number, Data::Public, verdict, false));
    confirmed.chain(rechecked).chain(unconfirmed).chain(submitted).chain(seed).collect()
}

/// Fails `finding` if the scores differ by more than `tolerance`, a share of the larger, or the isolation is weaker.
pub fn compare(subject: &str, recorded: &Verdict, fresh: &Verdict, tolerance: f64, finding: &mut Finding) {
    let agrees = match (recorded.valid_score(), fresh.valid_score()) {
        (Some(a), Some(b)) => (a - b).abs() <= tolerance * a.abs().max(b.abs()),
        (a, b) => a == b,
    };
    let shown = |verdict: &Verdict| verdict.valid_score().map_or_else(|| "invalid".into(), |score| score.to_string());
    if !agrees {
        finding.fail(format!(
            "{subject} is recorded as {}, and is {} in a fresh container",
            shown(recorded),
            shown(fresh)
        ));
    } else if recorded.valid && fresh.isolation < recorded.isolation {
        finding.fail(format!("{subject} is recorded as `{}`, but runs as `{}`", recorded.isolation, fresh.isolation));
    }
}
