//! Filling the cells, each of which holds one entrant's trials of one task.

use std::collections::{BTreeSet, HashMap};

use super::pools::Pool;
use super::statistics::{expected_places, tidy};
use super::{BoardTrial, Cell, Entrant, TrialOutcome};
use crate::domain::Sample;
use crate::record::Summary;

/// Gives each pool a cell for each entrant, and each ranked trial its normalised score.
pub fn fill(pools: &mut [Pool], entrants: &mut [Entrant], trials: &mut [BoardTrial]) {
    let names: Vec<_> = entrants.iter().map(|entrant| entrant.name.clone()).collect();
    let indices: HashMap<_, _> = names.iter().enumerate().map(|(index, name)| (name, index)).collect();
    // This maps each submitter to the tasks that it has an entry for. A refused entry does not count.
    let mut submitted = HashMap::<usize, BTreeSet<String>>::new();
    for trial in trials.iter().filter(|trial| trial.summary.as_deref().is_some_and(Summary::is_submission)) {
        let Some(who) = trial.entrant.as_ref().and_then(|name| indices.get(name)) else { continue };
        let task = trial.task.clone().filter(|_| trial.outcome != TrialOutcome::NotSealed);
        submitted.entry(*who).or_default().extend(task);
    }
    for pool in pools {
        let mut cells: Vec<_> = names.iter().map(|name| Cell { entrant: name.clone(), ..Cell::default() }).collect();
        for &index in &pool.trials {
            let trial = &mut trials[index];
            let Some(cell) = trial.entrant.as_ref().and_then(|name| cells.get_mut(*indices.get(name)?)) else {
                continue;
            };
            cell.trials.push(index);
            match trial.ranked().map(Summary::valid_score) {
                None => *cell.not_ranked.entry(trial.outcome).or_default() += 1,
                Some(score) => {
                    cell.scores.push(score);
                    trial.normalised = normalise(pool, score);
                }
            }
        }
        let is_contested = cells.iter().any(|cell| !cell.scores.is_empty());
        for (who, (cell, entrant)) in cells.iter_mut().zip(&mut *entrants).enumerate() {
            let is_absent = submitted.get(&who).is_some_and(|tasks| !tasks.contains(&pool.task.name));
            if is_absent && is_contested && entrant.completed > 0 {
                cell.scores.push(None);
                entrant.nothing_valid += 1;
            }
            cell.scores.sort_by(|a, b| merit(pool, *a).total_cmp(&merit(pool, *b)));
            cell.mean = pool.rules.mean(cell.scores.iter().copied());
            cell.normalised = cell.mean.and_then(|mean| normalise(pool, Some(mean)));
        }
        let present = cells.iter().filter(|cell| !cell.scores.is_empty());
        let places = expected_places(&present.map(|cell| merits(pool, cell)).collect::<Vec<_>>());
        for (cell, place) in cells.iter_mut().filter(|cell| !cell.scores.is_empty()).zip(places) {
            cell.rank = Some(tidy(place));
        }
        let is_whole = cells.iter().zip(&*entrants).all(|(cell, who)| who.completed == 0 || !cell.scores.is_empty());
        pool.task.cells = cells;
        pool.task.in_totals = is_contested && is_whole;
    }
}

/// Returns the merits of a cell's trials, worst first.
pub fn merits(pool: &Pool, cell: &Cell) -> Vec<f64> {
    cell.scores.iter().map(|score| merit(pool, *score)).collect()
}

/// Returns a cell's normalised scores, or none if the task has no anchors.
pub fn normalised(pool: &Pool, cell: &Cell) -> Vec<f64> {
    cell.scores.iter().filter_map(|score| normalise(pool, *score)).collect()
}

/// Returns the sample of a cell whose scores, on some scale, are `values`. A submitted file needs no repeats on a
/// deterministic task, and nor does the lack of one.
pub fn sample(pool: &Pool, cell: &Cell, values: &[f64], trials: &[BoardTrial]) -> Sample {
    let mut ranked = cell.trials.iter().filter_map(|index| trials[*index].ranked());
    let is_exact = ranked.all(|summary| summary.is_submission() && pool.is_deterministic);
    match values {
        [first, rest @ ..] if is_exact && rest.iter().all(|value| value == first) => Sample::exact(*first),
        _ if pool.rules.pass_fail => Sample::of_rewards(values),
        _ => Sample::of(values),
    }
}

/// Returns the number by which a trial is compared with others. One with nothing valid loses to all, except on a
/// pass/fail task, where it is a failure like any other.
fn merit(pool: &Pool, score: Option<f64>) -> f64 {
    let rules = &pool.rules;
    let nothing_valid = if rules.pass_fail { rules.floor() } else { rules.direction.worst_possible() };
    rules.direction.merit(score.unwrap_or(nothing_valid))
}

/// Normalises a score, or the floor for a trial with nothing valid, if the task has anchors.
fn normalise(pool: &Pool, score: Option<f64>) -> Option<f64> {
    pool.task.anchors.map(|anchors| tidy(anchors.normalise(score.unwrap_or(pool.rules.floor()))))
}
