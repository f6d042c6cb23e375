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
                cell.no_entry = true;
                entrant.no_entry += 1;
            }
            if let [only] = cell.trials.iter().filter_map(|index| trials[*index].ranked()).collect::<Vec<_>>()[..] {
                (cell.spread, cell.invalid_cause) = (only.spread, only.invalid_cause);
            }
            cell.scores.sort_by(|a, b| merit(pool, *a).total_cmp(&merit(pool, *b)));
            cell.mean = pool.rules.mean(cell.scores.iter().copied());
            cell.deviation = pool.rules.deviation(cell.scores.iter().copied());
            cell.normalised = cell.mean.and_then(|mean| normalise(pool, Some(mean)));
        }
        pool.task.cells = cells;
    }
}

/// Gives each cell with a result its expected place. On a task in the totals, only complete entrants take a place.
pub fn place(pool: &mut Pool, entrants: &[Entrant]) {
    let takes_part = |who: &usize| {
        !pool.task.cells[*who].scores.is_empty() && (!pool.task.in_totals || entrants[*who].is_complete())
    };
    let present: Vec<_> = (0..entrants.len()).filter(takes_part).collect();
    let places = expected_places(&present.iter().map(|who| merits(pool, &pool.task.cells[*who])).collect::<Vec<_>>());
    for (who, place) in present.into_iter().zip(places) {
        pool.task.cells[who].rank = Some(tidy(place));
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

/// Returns the sample of a cell whose scores are `values`, on a scale where one unit of the task's has the size `unit`.
///
/// A submitted file needs no repeats on a deterministic task, and nor does the lack of a valid one. With
/// `scorer.repeats`, its scorings are its sample.
pub fn sample(pool: &Pool, cell: &Cell, (values, unit): (&[f64], f64), trials: &[BoardTrial]) -> Sample {
    let is_submitted = cell.trials.iter().filter_map(|index| trials[*index].ranked()).all(Summary::is_submission);
    let is_exact = is_submitted && (pool.is_deterministic || cell.scores.iter().all(Option::is_none));
    match (values, cell.spread) {
        ([mean], Some(spread)) if is_submitted && (spread.deviation > 0.0 || !is_exact) => {
            Sample::of_scorings(*mean, spread, unit)
        }
        ([first, rest @ ..], _) if is_exact && rest.iter().all(|value| value == first) => Sample::exact(*first),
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
