//! Chooses the tasks of the totals. An entrant is complete, and is ranked, if it has a result on each of them.

use std::collections::{BTreeMap, BTreeSet};

use super::Entrant;
use super::pools::Pool;
use crate::domain::text;

/// A set of pools, by their indices.
type Tasks = BTreeSet<usize>;

/// Marks the pools that enter the totals, and gives each entrant those that it lacks. Returns a note for each entrant
/// that has results, but too few for a rank.
pub fn divide(pools: &mut [Pool], entrants: &mut [Entrant]) -> Vec<String> {
    let has_result = |pool: usize, who: usize| !pools[pool].task.cells[who].scores.is_empty();
    let results = |who: usize| -> Tasks { (0..pools.len()).filter(|pool| has_result(*pool, who)).collect() };
    let active = || (0..entrants.len()).filter(|who| entrants[*who].completed > 0);
    // A submitter has a result on every task, if only `no entry`, so it would always want them all.
    let agents: Vec<_> = active().filter(|who| !entrants[*who].is_submitter).map(results).collect();
    let shared = choose(if agents.len() > 1 { agents } else { active().map(results).collect() });
    for (index, pool) in pools.iter_mut().enumerate() {
        pool.task.in_totals = shared.contains(&index);
    }
    let mut notes = Vec::new();
    for (who, entrant) in entrants.iter_mut().enumerate() {
        let lacking = pools.iter().filter(|pool| pool.task.in_totals && pool.task.cells[who].scores.is_empty());
        entrant.lacks = lacking.map(|pool| pool.task.label.clone()).collect();
        if entrant.completed > 0 && !entrant.lacks.is_empty() {
            notes.push(format!("{} has no rank, since it lacks {}.", entrant.name, text::some_names(&entrant.lacks)));
        }
    }
    notes
}

/// Returns the largest set of tasks that two entrants share, given those of each. An entrant that alone has as many
/// results as that set would rank keeps all its tasks, so that a pilot trial takes none from it.
fn choose(results: Vec<Tasks>) -> Tasks {
    let mut counts = BTreeMap::<&Tasks, usize>::new();
    for tasks in &results {
        *counts.entry(tasks).or_default() += 1;
    }
    let mut candidates = BTreeSet::<Tasks>::new();
    for (at, (&tasks, &count)) in counts.iter().enumerate() {
        candidates.extend((count > 1 || results.len() == 1).then(|| tasks.clone()));
        candidates.extend(counts.keys().take(at).map(|other| tasks & other));
    }
    let entrants_with = |tasks: &Tasks| results.iter().filter(|own| own.is_superset(tasks)).count();
    let size = candidates.iter().map(Tasks::len).max().unwrap_or(0);
    let largest = candidates.into_iter().filter(|tasks| tasks.len() == size).rev().max_by_key(entrants_with);
    let shared = largest.unwrap_or_default();
    let alone = results.iter().filter(|own| own.len() >= size * entrants_with(&shared) && own.is_superset(&shared));
    match alone.collect::<Vec<_>>()[..] {
        [only] if size > 0 => only.clone(),
        _ => shared,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_trials_of_a_new_agent_or_a_new_task_change_no_totals() {
        let tasks = |names: &str| names.bytes().map(usize::from).collect::<Tasks>();
        for (results, expected) in [
            ("abcde abcde abcde a", "abcde"),
            ("abcde abcde abcd", "abcde"),
            ("ab ab a a a", "ab"),
            ("abcde a", "abcde"),
            ("abcdef abcde abcde", "abcde"),
            ("ab a a", "a"),
            ("abc ab", "ab"),
            ("abc abd", "ab"),
            ("ab ab c", "ab"),
            ("ab c", ""),
            ("ab", "ab"),
        ] {
            assert_eq!(choose(results.split(' ').map(tasks).collect()), tasks(expected), "{results}");
        }
    }
}
