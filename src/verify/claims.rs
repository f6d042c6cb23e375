//! Chooses the verdicts of a record that are scored again, and compares each with the fresh one.

use super::finding::Finding;
use crate::container::Data;
use crate::domain::{Error, Improvement, Task, Verdict};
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

fn agree(one: f64, other: f64, tolerance: f64) -> bool {
    (one - other).abs() <= tolerance * one.abs().max(other.abs())
}

/// Whether both verdicts are valid, and their scores differ by more than `tolerance`.
pub fn differs(recorded: &Verdict, fresh: &Verdict, tolerance: f64) -> bool {
    recorded.valid_score().zip(fresh.valid_score()).is_some_and(|(then, now)| !agree(then, now, tolerance))
}

/// Explains a time that differs although its gain over the seed is the recorded one. That is what a slower or busier
/// machine gives, so it neither proves the record nor refutes it.
pub fn other_speed(
    claim: &Claim,
    fresh: &Verdict,
    gains: Option<(Improvement, Improvement)>,
    tolerance: f64,
) -> Option<Error> {
    let ((then, now), (recorded, measured)) = (claim.verdict.valid_score().zip(fresh.valid_score())?, gains?);
    let is_other_speed = !agree(then, now, tolerance) && agree(recorded.ratio, measured.ratio, tolerance);
    (is_other_speed && fresh.isolation >= claim.verdict.isolation).then(|| {
        let cause = format!(
            "{} is recorded as {then}, and is {now} here, but the seed's time differs as much, so this machine has \
             another speed",
            claim.subject
        );
        Error::environment(cause).with_mend("verify on an idle machine of the same kind, or raise --tolerance")
    })
}

/// Fails `finding` if the scores differ by more than `tolerance`, a share of the larger, or the isolation is weaker.
pub fn compare(subject: &str, recorded: &Verdict, fresh: &Verdict, tolerance: f64, finding: &mut Finding) {
    let agrees =
        recorded.valid_score().is_some() == fresh.valid_score().is_some() && !differs(recorded, fresh, tolerance);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Isolation;

    #[test]
    fn another_time_is_put_down_to_the_machine_only_if_the_gain_is_the_same() {
        let verdict = |score| Verdict {
            combined_score: Some(score),
            valid: true,
            ..Verdict::invalid("", 0.0, Isolation::Sealed)
        };
        let gain = |ratio| Improvement { ratio, ..Improvement::NONE };
        let recorded = verdict(1.0);
        let claim = Claim { subject: "it".into(), checkpoint: 1, data: Data::All, verdict: &recorded, is_final: true };
        let is_machine =
            |time, ratio| other_speed(&claim, &verdict(time), Some((gain(2.0), gain(ratio))), 0.2).is_some();
        assert_eq!([is_machine(2.0, 2.1), is_machine(2.0, 1.0), is_machine(1.1, 2.0)], [true, false, false]);
    }
}
