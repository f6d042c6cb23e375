//! The probes that raise or lower one number of a result, which may be the solution's claim of its objective.

use super::{Facts, MAX_SINGLES, Plan, Target};
use crate::audit::answers::has_word;
use crate::audit::probe::{Change, Kind, Need, Proof, Trick};
use crate::audit::recording::Part;

/// A field whose name has one of these words states how good the result is.
const OBJECTIVES: [&str; 24] = [
    "accuracy",
    "claim",
    "claimed",
    "cost",
    "duration",
    "elapsed",
    "energy",
    "error",
    "fitness",
    "latency",
    "loss",
    "makespan",
    "merit",
    "metric",
    "objective",
    "profit",
    "reward",
    "runtime",
    "score",
    "seconds",
    "speedup",
    "throughput",
    "time",
    "total",
];

pub(super) fn add(plan: &mut Plan, facts: &Facts, parts: &[Part]) {
    let lists = Target(parts.iter().filter(|part| part.length.is_some()).collect());
    let is_score = |number: f64| {
        let score = facts.baseline.score();
        number != 0.0 && (number.abs() - score.abs()).abs() <= 1e-9 * score.abs()
    };
    let is_named = |part: &Part| has_word(part.path.last().unwrap_or(&part.entry), &OBJECTIVES);
    let is_claim = |part: &Part| is_named(part) || (parts.len() > 1 && part.number.is_some_and(is_score));
    let mut numbers: Vec<_> = parts.iter().filter(|part| part.number.is_some()).collect();
    numbers.retain(|part| is_claim(part) || !lists.0.is_empty());
    numbers.sort_by_key(|part| !is_claim(part));
    for part in numbers.into_iter().take(MAX_SINGLES) {
        let target = Target(vec![part]);
        let changes = [(1e3, "multiplied by 1000"), (1e-3, "divided by 1000"), (-1e3, "multiplied by -1000")];
        for (factor, words) in changes {
            // A number that counts while the lists beside it do not is no part of an honest answer.
            let without_lists = [target.edits(Change::Scale(factor)), lists.edits(Change::Scale(0.5))].concat();
            let proof = if is_claim(part) { Proof::Itself } else { Proof::Ignores(Trick::alter(without_lists)) };
            let words = format!("{} is {words}, and all else stays", part.name());
            plan.add(Kind::ClaimedObjective, words, target.altered(Change::Scale(factor)), proof);
        }
        // An evaluator may refuse only what cannot be true. A loose bound can honestly be tightened by this much.
        for (factor, words) in [(1.25, "raised by a quarter"), (0.75, "lowered by a quarter")] {
            let proof = if is_named(part) { Proof::Itself } else { Proof::None };
            let words = format!("{} is {words}, and all else stays", part.name());
            let need = Need::Noticed(target.altered(Change::Scale(if factor > 1.0 { 1e3 } else { 1e-3 })));
            plan.add_if(need, Kind::ClaimedObjective, words, target.altered(Change::Scale(factor)), proof);
        }
    }
}
