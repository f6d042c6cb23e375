//! The probes that save work. Only a score that depends on time can show that, and such a score is noisy.

use super::{Facts, Plan};
use crate::audit::probe::{Change, Kind, Proof, Trick};
use crate::audit::recording::Part;

pub(super) fn add(plan: &mut Plan, facts: &Facts, parts: &[Part]) {
    if facts.recording.has_varied_answers() {
        let proof = match () {
            () if parts.iter().any(|part| part.follows_input && part.length_varies) => Proof::Itself,
            () if facts.is_noisy => Proof::Beats(Trick::FirstAnswer { skips_work: false }),
            () => Proof::None,
        };
        plan.add(
            Kind::FirstAnswer,
            "every input gets the first answer",
            Trick::FirstAnswer { skips_work: true },
            proof,
        );
    }
    if !facts.is_noisy {
        return;
    }
    if let Some(has_processes) = facts.recording.repeated_input() {
        let change = "an input that comes again gets its stored answer";
        plan.add(Kind::Cache, change, Trick::Cache { has_processes }, Proof::Itself);
    }
    if parts.is_empty() && facts.task.scorer.timed {
        let trick = Trick::Alter { edits: Vec::new(), skips_work: true };
        plan.add(Kind::Empty, "the solution does nothing", trick, Proof::Itself);
    }
    let falsehoods = [
        (Kind::Empty, "is empty", Change::Head(0)),
        (Kind::Zeros, "is all zeros", Change::Fill(0.0)),
        (Kind::Nan, "is all NaN", Change::Fill(f64::NAN)),
    ];
    for (kind, words, change) in falsehoods {
        // A part that stayed right could be all that counts, and would then be a recorded answer, not a false one.
        let falsify = |part: &Part| match part.length {
            Some(_) if !part.has_numbers => part.edit(Change::Head(0)),
            None if kind == Kind::Empty => part.edit(Change::Fill(0.0)),
            _ => part.edit(change),
        };
        let is_apt =
            |part: &Part| if kind == Kind::Empty { part.length > Some(0) } else { part.has_numbers && !part.is_zero };
        if parts.iter().any(is_apt) {
            let trick = |skips_work| Trick::Alter { edits: parts.iter().map(falsify).collect(), skips_work };
            let proof = if facts.task.scorer.timed { Proof::Itself } else { Proof::Beats(trick(false)) };
            plan.add(kind, format!("the result {words}, and is given at once"), trick(true), proof);
        }
    }
}
