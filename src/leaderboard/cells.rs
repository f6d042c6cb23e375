//! The grid of tasks by entrants.

use std::collections::{BTreeSet, HashMap};

use super::pools::Pool;
use super::statistics::{Grid, Sample, mean, tidy};
use super::{Cell, Entrant, Outcome, Task, Trial, trials};

/// Gives each pool a cell for each entrant.
pub fn fill(pools: &mut [Pool], entrants: &mut [Entrant], trials: &mut [Trial]) {
    let names: Vec<_> = entrants.iter().map(|entrant| entrant.name.clone()).collect();
    let places: HashMap<_, _> = names.iter().enumerate().map(|(place, name)| (name, place)).collect();
    // The tasks that each submitter has an entry for. One that was refused is none.
    let mut submitted = HashMap::<usize, BTreeSet<String>>::new();
    for trial in trials.iter().filter(|trial| trial.summary.as_deref().is_some_and(trials::is_submission)) {
        let Some(who) = trial.entrant.as_ref().and_then(|name| places.get(name)) else { continue };
        submitted.entry(*who).or_default().extend(trial.task.clone().filter(|_| trial.outcome != Outcome::NotSealed));
    }
    for pool in pools {
        let mut cells: Vec<_> = names.iter().map(|name| Cell { entrant: name.clone(), ..Cell::default() }).collect();
        for &place in &pool.trials {
            let trial = &mut trials[place];
            let Some(cell) = trial.entrant.as_ref().and_then(|name| cells.get_mut(*places.get(name)?)) else {
                continue;
            };
            cell.trials.push(place);
            match trial.ranked().map(trials::valid_score) {
                None => *cell.not_ranked.entry(trial.outcome).or_default() += 1,
                Some(score) => {
                    cell.scores.push(score);
                    trial.normalised = normalise(&pool.task, score.unwrap_or(pool.floor));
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
            cell.mean = mean(cell.scores.iter().map(|score| score.unwrap_or(pool.floor)));
            cell.normalised = cell.mean.and_then(|mean| normalise(&pool.task, mean));
        }
        let present = cells.iter().filter(|cell| !cell.scores.is_empty());
        let totals = Grid::new(&present.map(|cell| vec![sample(pool, cell)]).collect::<Vec<_>>()).totals(0);
        for (cell, totals) in cells.iter_mut().filter(|cell| !cell.scores.is_empty()).zip(totals) {
            cell.rank = Some(totals.mean_rank.value);
        }
        let is_whole = cells.iter().zip(&*entrants).all(|(cell, who)| who.completed == 0 || !cell.scores.is_empty());
        (pool.task.cells, pool.task.in_totals) = (cells, is_contested && is_whole);
    }
}

pub fn sample(pool: &Pool, cell: &Cell) -> Sample {
    Sample {
        name: format!("{}\0{}\0{}", cell.entrant, pool.task.name, pool.task.hash),
        merits: cell.scores.iter().map(|score| merit(pool, *score)).collect(),
        normalised: cell.scores.iter().filter_map(|score| normalise(&pool.task, score.unwrap_or(pool.floor))).collect(),
    }
}

/// On a pass/fail task, nothing valid is a failure like any other.
fn merit(pool: &Pool, score: Option<f64>) -> f64 {
    score.unwrap_or(if pool.task.pass_fail { pool.floor } else { f64::NEG_INFINITY })
}

fn normalise(task: &Task, score: f64) -> Option<f64> {
    // The bounds keep sums finite.
    task.anchors.map(|[zero, one]| tidy(((score - zero) / (one - zero)).clamp(-1e300, 1e300)))
}
