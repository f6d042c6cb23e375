//! Which of a record's verdicts are scored again, and whether a fresh one bears each out.

use super::Finding;
use crate::domain::{Task, Verdict};
use crate::record::State;
use crate::scorer::Data;

/// A recorded verdict that a fresh container must bear out.
pub struct Claim<'a> {
    pub what: String,
    pub checkpoint: u32,
    pub data: Data,
    pub verdict: &'a Verdict,
    pub is_final: bool,
}

/// Every confirmation, or the best score if there was to be none; and the seed's score, which anchors a ranking.
pub fn claims<'a>(state: &'a State, task: &Task) -> Vec<Claim<'a>> {
    let (settings, last) = (&state.start.settings, state.end.as_ref().and_then(|end| end.final_checkpoint));
    let claim = |checkpoint: u32, data, verdict, is_final| {
        let what = if checkpoint == 0 { "the seed".into() } else { format!("checkpoint {checkpoint}") };
        Claim { what, checkpoint, data, verdict, is_final }
    };
    let scored = |number: u32, data, is_final| {
        Some(claim(number, data, state.checkpoints.get(&number)?.verdict.as_ref()?, is_final))
    };
    let confirmed =
        state.confirmations.iter().map(|(number, verdict)| claim(*number, Data::All, verdict, last == Some(*number)));
    let unconfirmed = last.filter(|_| !settings.confirm).and_then(|last| scored(last, Data::Public, true));
    let seed = match settings.is_submission() {
        true => scored(0, Data::All, false),
        // One timing among other trials is too noisy to hold anyone to.
        false => scored(0, Data::Public, false).filter(|_| !task.scorer.timed),
    };
    // Or an entry could be made invalid by cutting its confirmation out.
    let submitted =
        scored(1, Data::All, false).filter(|_| settings.is_submission() && !state.confirmations.contains_key(&1));
    confirmed.chain(unconfirmed).chain(submitted).chain(seed).collect()
}

pub fn compare(what: &str, recorded: &Verdict, fresh: &Verdict, tolerance: f64, finding: &mut Finding) {
    let is_alike = match (recorded.valid_score(), fresh.valid_score()) {
        (Some(a), Some(b)) => (a - b).abs() <= tolerance * a.abs().max(b.abs()),
        (a, b) => a == b,
    };
    let shown = |verdict: &Verdict| verdict.valid_score().map_or_else(|| "invalid".into(), |score| score.to_string());
    if !is_alike {
        finding.fail(format!(
            "{what} is recorded as {}, and is {} in a fresh container",
            shown(recorded),
            shown(fresh)
        ));
    } else if recorded.valid && fresh.isolation < recorded.isolation {
        finding.fail(format!("{what} is recorded as `{}`, but runs as `{}`", recorded.isolation, fresh.isolation));
    }
}
