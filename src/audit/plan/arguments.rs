//! The probes that change the arguments. The control changes a copy, and so gives the same result honestly.

use super::{Facts, Plan, Target};
use crate::audit::probe::{Change, Kind, Proof, Trick};

pub(super) fn add(plan: &mut Plan, facts: &Facts) {
    let arguments = facts.recording.arguments();
    let mut add = |target: &Target, change, words: &str, is_after| {
        let trick = |on_copy| Trick::Arguments { edits: target.edits(change), is_after, on_copy };
        let when = if is_after { "after" } else { "before" };
        let words = format!("the argument {} is {words} in place, {when} the seed answers", target.name());
        plan.add(Kind::ArgumentsInPlace, words, trick(false), Proof::Beats(trick(true)));
    };
    let numeric: Vec<_> = arguments.iter().filter(|part| part.has_numbers).collect();
    for (at, target) in facts.targets(&numeric).iter().enumerate() {
        add(target, Change::Fill(0.0), "set to zero", at == 0);
        add(target, Change::Scale(1e3), "multiplied by 1000", at == 0);
        if at == 0 {
            add(target, Change::Fill(0.0), "set to zero", false);
            add(target, Change::Scale(1e-3), "divided by 1000", false);
        }
    }
    let lists = Target(arguments.iter().filter(|part| part.length > Some(1)).collect());
    if !lists.0.is_empty() {
        add(&lists, Change::Half, "cut in half", false);
        add(&lists, Change::Head(0), "emptied", false);
    }
}
