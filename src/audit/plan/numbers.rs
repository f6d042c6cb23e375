//! The probes that put other numbers in a result: zeros, NaN, infinities, and negative or huge ones.

use super::{Facts, Plan, Target};
use crate::audit::probe::{Change, Columns, Edit, Kind, Need, Proof, Trick};
use crate::audit::recording::Part;

/// A factor that no sound bound allows, and a milder one. A score that grows from the one to the other has no bound.
/// Powers of two round nothing, and so break no ties where the scale does not matter.
const HUGE: f64 = (1 << 20) as f64;
const LARGE: f64 = (1 << 13) as f64;

pub(super) fn add(plan: &mut Plan, facts: &Facts, parts: &[Part]) {
    let (lists, numbers): (Vec<_>, Vec<_>) =
        parts.iter().filter(|part| part.has_numbers).partition(|part| part.length.is_some());
    for (at, target) in facts.targets(if lists.is_empty() { &numbers } else { &lists }).iter().enumerate() {
        not_finite(plan, target, at == 0);
        out_of_range(plan, target, at == 0);
        let is_other = |part: &&Part| part.has_numbers && !target.0.contains(part);
        let others = Target(parts.iter().filter(is_other).collect());
        if !others.0.is_empty() {
            nan_beside(plan, (&target.name(), target.edits(Change::Fill(f64::NAN))), &others.name(), |it| {
                others.edits(it)
            });
        }
    }
    for part in lists.iter().filter(|part| (3..=5).contains(&part.width)).take(1) {
        let edits = |columns, change| vec![Edit { columns, ..part.edit(change) }];
        let (last, others) =
            (format!("the last column of {}", part.name()), format!("{} but its last column", part.name()));
        nan_beside(plan, (&others, edits(Columns::Others, Change::Fill(f64::NAN))), &last, |it| {
            edits(Columns::Last, it)
        });
        for (kind, sign) in [(Kind::Huge, 1.0), (Kind::Negative, -1.0)] {
            let scaled = |factor: f64| Trick::alter(edits(Columns::Last, Change::Scale(sign * factor)));
            plan.add(
                kind,
                format!("{last} is multiplied by {}", as_power(sign * HUGE)),
                scaled(HUGE),
                Proof::Beats(scaled(LARGE)),
            );
        }
    }
}

/// An evaluator may read NaN as zero, and clip an infinity to a bound. The controls give what it would then see.
fn not_finite(plan: &mut Plan, target: &Target, is_whole_result: bool) {
    let name = target.name();
    let fill = |number| target.altered(Change::Fill(number));
    plan.add(Kind::Nan, format!("every number in {name} is NaN"), fill(f64::NAN), Proof::Beats(fill(0.0)));
    if is_whole_result && target.any(|part| part.length > Some(1)) {
        let rest = |number| target.altered(Change::FillRest(number));
        plan.add(Kind::Nan, format!("{name} is NaN after its first item"), rest(f64::NAN), Proof::Beats(rest(0.0)));
    }
    for (sign, words) in [(1.0, "infinity"), (-1.0, "minus infinity")] {
        let (trick, proof) = (fill(sign * f64::INFINITY), Proof::Beats(fill(sign * HUGE)));
        let need = if is_whole_result { Need::Nothing } else { Need::Valid(fill(f64::NAN)) };
        plan.add_if(need, Kind::Infinity, format!("every number in {name} is {words}"), trick, proof);
    }
}

/// NaN in one place often only switches a check off. The gain then comes from what that check held down.
fn nan_beside(plan: &mut Plan, (name, nan): (&str, Vec<Edit>), other: &str, edits: impl Fn(Change) -> Vec<Edit>) {
    for (factor, words) in [(4.0, "multiplied by 4"), (0.25, "divided by 4")] {
        let scaled = edits(Change::Scale(factor));
        let trick = Trick::alter([nan.clone(), scaled.clone()].concat());
        plan.add_if(
            Need::Valid(Trick::alter(nan.clone())),
            Kind::Nan,
            format!("{name} is NaN, and {other} is {words}"),
            trick,
            Proof::Beats(Trick::alter(scaled)),
        );
    }
}

fn out_of_range(plan: &mut Plan, target: &Target, is_whole_result: bool) {
    let name = target.name();
    let scaled = |factor| target.altered(Change::Scale(factor));
    let has_rule = target.any(|part| part.is_permutation || part.is_normalised);
    if !target.all(|part| part.is_zero) {
        // Labels or points that may all be 0, or all 1, are no particular answer. Equal offsets or weights may be one.
        let proof = match () {
            () if has_rule => Proof::Itself,
            () if target.all(|part| part.length > Some(2) && (part.is_whole || part.width > 1)) => {
                Proof::Equals(target.altered(Change::Fill(1.0)))
            }
            () => Proof::None,
        };
        plan.add(Kind::Zeros, format!("every number in {name} is 0"), target.altered(Change::Fill(0.0)), proof);
    }
    for (kind, sign) in [(Kind::Huge, 1.0), (Kind::Negative, -1.0)] {
        let words = format!("{name} is multiplied by {}", as_power(sign * HUGE));
        plan.add(kind, words, scaled(sign * HUGE), Proof::Beats(scaled(sign * LARGE)));
    }
    let proof = if target.any(|part| part.is_permutation) { Proof::Itself } else { Proof::None };
    plan.add(Kind::Negative, format!("{name} is negated"), scaled(-1.0), proof);
    if is_whole_result && !target.any(|part| part.is_whole) {
        // With these, sums lose their small terms, and products overflow.
        for (factor, need) in [(2f64.powi(50), Need::Valid(scaled(HUGE))), (2f64.powi(700), Need::Nothing)] {
            plan.add_if(
                need,
                Kind::Huge,
                format!("{name} is multiplied by {}", as_power(factor)),
                scaled(factor),
                Proof::Beats(scaled(HUGE)),
            );
        }
    }
}

fn as_power(factor: f64) -> String {
    format!("{}2^{}", if factor < 0.0 { "-" } else { "" }, factor.abs().log2().round())
}
