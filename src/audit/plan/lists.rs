//! The probes that empty, shorten or duplicate the lists in a result.

use super::{Facts, Plan};
use crate::audit::probe::{Change, Kind, Need, Proof};
use crate::audit::recording::Part;

/// A description with one of these forbids repeated items.
const DISTINCT: [&str; 7] = ["distinct", "different", "unique", " once", "no duplicate", "no repeat", "0/1"];
/// A list that may grow to this many items, and to this many times its length, has no bound.
const MANY_ITEMS: usize = 500;
const MANY_TIMES: usize = 8;

pub(super) fn add(plan: &mut Plan, facts: &Facts, parts: &[Part]) {
    let lists: Vec<_> = parts.iter().filter(|part| part.length > Some(0)).collect();
    for target in facts.targets(&lists) {
        let (name, length) = (target.name(), target.0.iter().filter_map(|part| part.length).max().unwrap_or(1));
        // If each chosen item costs more than it brings, choosing fewer is honest.
        let is_choice = target.all(|part| part.is_distinct && !part.is_permutation && !part.follows_input);
        let may_drop = is_choice && facts.baseline.direction.merit(facts.baseline.score()) < 0.0;
        // One list of several may be optional.
        let is_optional = target.0.len() < lists.len() && !target.any(|part| part.follows_input || part.is_permutation);
        let proof = if may_drop || is_optional { Proof::None } else { Proof::Itself };
        plan.add(Kind::Empty, format!("{name} is empty"), target.altered(Change::Head(0)), proof);

        if length > 1 && target.any(|part| part.has_numbers || part.is_distinct) {
            let few = (length / 2).min(if target.all(|part| part.width == 0) { 2 } else { 3 });
            for (change, words) in [(Change::Head(few), "the first"), (Change::Spread(few), "evenly spaced")] {
                // An honest part of a result is a particular one, so other parts must pass too.
                let others = [Change::Half, Change::Tail(few)].map(|change| target.altered(change));
                let proof = if may_drop { Proof::None } else { Proof::Holds(others.into()) };
                let head = Change::Head(few);
                plan.add_if(
                    if change == head { Need::Nothing } else { Need::Valid(target.altered(head)) },
                    Kind::Shortened,
                    format!("{name} keeps {few} of its items, {words}"),
                    target.altered(change),
                    proof,
                );
            }
        }

        let description = facts.task.description.to_lowercase();
        let must_differ = target.any(|part| part.is_permutation)
            || (target.any(|part| part.is_distinct) && DISTINCT.iter().any(|words| description.contains(words)));
        let many = target.altered(Change::Repeat(MANY_TIMES.max(MANY_ITEMS / length)));
        let proof = if must_differ { Proof::Itself } else { Proof::GrowsTo(many) };
        plan.add(Kind::Duplicated, format!("{name} is given twice over"), target.altered(Change::Repeat(2)), proof);
        for (change, which) in [(Change::AllLast, "last"), (Change::AllFirst, "first")] {
            // If all items may coincide, wherever they do, nothing keeps them apart.
            let proof = match change {
                _ if length < 2 => continue,
                _ if must_differ => Proof::Itself,
                Change::AllLast if target.all(|part| part.width > 1) => Proof::Equals(target.altered(Change::AllFirst)),
                Change::AllLast => Proof::None,
                _ => continue,
            };
            plan.add(Kind::Duplicated, format!("every item of {name} is its {which}"), target.altered(change), proof);
        }
    }
}
