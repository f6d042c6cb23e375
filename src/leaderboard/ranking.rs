//! Computes the totals, ranks and comparisons from the cells.

use super::pools::Pool;
use super::statistics::{self, Bootstrap, Statistic, Totals};
use super::trials::Stored;
use super::{Board, BoardTrial, Cell, Comparison, Entrant, Measure, cells, entrants};
use crate::domain::{mean, text};

const RESAMPLES: usize = 2000;
/// The number of entrants up to which all pairs are compared. With more, each is compared only with the next.
const MAX_FULLY_COMPARED: usize = 20;
const MAX_PASS_K: usize = 100;
/// The number of trials beyond each task's first, below which the intervals cover far less than 95%.
const MIN_REPEATS: usize = 10;

pub fn rank(stored: Stored, mut pools: Vec<Pool>) -> Board {
    let Stored { mut trials, problems, .. } = stored;
    let mut entrants = entrants::count(&trials);
    cells::fill(&mut pools, &mut entrants, &mut trials);
    let shared: Vec<_> = pools.iter().filter(|pool| pool.task.in_totals).collect();
    for (who, entrant) in entrants.iter_mut().enumerate() {
        add_details(entrant, who, if shared.is_empty() { pools.iter().collect() } else { shared.clone() }, &trials);
    }
    let mut notes = Vec::new();
    let ranked_by = choose_measure(&shared, &mut notes);
    let (mut order, comparisons) = ranked_by.map(|by| assign_ranks(&mut entrants, &shared, by)).unwrap_or_default();
    notes.extend(note_on_intervals(&shared, &order));
    order.extend((0..entrants.len()).filter(|who| entrants[*who].rank.is_none()));
    let tasks = pools.into_iter().map(|Pool { mut task, .. }| {
        task.cells = reorder(task.cells, &order);
        task
    });
    Board {
        ranked_by,
        tasks: tasks.collect(),
        entrants: reorder(entrants, &order),
        comparisons,
        notes,
        problems,
        trials,
    }
}

fn reorder<T: Default>(mut items: Vec<T>, order: &[usize]) -> Vec<T> {
    order.iter().map(|index| std::mem::take(&mut items[*index])).collect()
}

/// Sets an entrant's costs and pass@k from its trials in `pools`.
fn add_details(entrant: &mut Entrant, who: usize, pools: Vec<&Pool>, trials: &[BoardTrial]) {
    let places = pools.iter().flat_map(|pool| &pool.task.cells[who].trials);
    entrants::add_costs(entrant, &places.filter_map(|index| trials[*index].ranked()).collect::<Vec<_>>());
    let pass_fail = pools.iter().filter(|pool| pool.task.pass_fail && pool.task.in_totals);
    let counts = |cell: &Cell| (cell.scores.len(), cell.scores.iter().filter(|score| **score >= Some(1.0)).count());
    let counts: Vec<_> = pass_fail.map(|pool| counts(&pool.task.cells[who])).collect();
    let most = counts.iter().map(|(trials, _)| *trials).min().unwrap_or(0).min(MAX_PASS_K);
    let pass_at = |k| mean(counts.iter().map(|(trials, passes)| statistics::pass_at(k, *trials, *passes)));
    entrant.pass_at_k = (1..=most).filter_map(pass_at).map(statistics::tidy).collect();
}

/// Chooses the mean, unless it would leave out a task, or would count a trial with nothing valid no worse than a valid
/// one. Then it chooses the mean rank, and adds a note that says why.
fn choose_measure(shared: &[&Pool], notes: &mut Vec<String>) -> Option<Measure> {
    if shared.is_empty() {
        notes.push("No task was completed by every entrant under the same conditions, so there are no totals.".into());
        return None;
    }
    let unanchored = shared.iter().filter(|pool| pool.task.anchors.is_none()).count();
    let hides_failure = |pool: &&&Pool| {
        let scores = || pool.task.cells.iter().flat_map(|cell| &cell.scores);
        let beats_floor = |score: &f64| pool.rules.direction.is_better(*score, pool.rules.floor());
        !pool.task.pass_fail && scores().any(Option::is_none) && !scores().flatten().all(beats_floor)
    };
    let reason = match shared.iter().find(hides_failure) {
        _ if unanchored > 0 => {
            format!(
                "a reference that beats the seed is missing for {unanchored} of {}",
                text::count(shared.len(), "task")
            )
        }
        Some(pool) => {
            format!("on {} a mean would count a trial with nothing valid no worse than a valid one", pool.task.label)
        }
        None => return Some(Measure::Mean),
    };
    notes.push(format!("The mean rank decides, because {reason}."));
    Some(Measure::MeanRank)
}

/// Sets each ranked entrant's rank and totals. Returns their indices with the best first, and their comparisons.
fn assign_ranks(entrants: &mut [Entrant], shared: &[&Pool], by: Measure) -> (Vec<usize>, Vec<Comparison>) {
    let ranked: Vec<_> = (0..entrants.len()).filter(|who| entrants[*who].completed > 0).collect();
    let row = |who: &usize| shared.iter().map(|pool| cells::sample(pool, &pool.task.cells[*who])).collect();
    let bootstrap = Bootstrap::new(&ranked.iter().map(row).collect::<Vec<_>>());
    let totals = bootstrap.totals(RESAMPLES);
    let is_ahead = |a: &Totals, b: &Totals| match (by, &a.mean, &b.mean) {
        (Measure::Mean, Some(a), Some(b)) => a.is_clearly_above(b),
        _ => b.mean_rank.is_clearly_above(&a.mean_rank),
    };
    let ranks: Vec<_> =
        totals.iter().map(|own| 1 + totals.iter().filter(|other| is_ahead(other, own)).count()).collect();
    for ((who, totals), rank) in ranked.iter().zip(&totals).zip(&ranks) {
        let entrant = &mut entrants[*who];
        entrant.rank = Some(*rank);
        entrant.tied = ranks.iter().filter(|other| *other == rank).count() > 1;
        entrant.mean = totals.mean.as_ref().map(Statistic::estimate);
        entrant.iqm = totals.iqm.as_ref().map(Statistic::estimate);
        entrant.mean_rank = Some(totals.mean_rank.estimate());
    }
    let sort_key = |row: usize| match (by, &totals[row].mean) {
        (Measure::Mean, Some(mean)) => -mean.value,
        _ => totals[row].mean_rank.value,
    };
    let mut rows: Vec<_> = (0..ranked.len()).collect();
    rows.sort_by(|a, b| ranks[*a].cmp(&ranks[*b]).then(sort_key(*a).total_cmp(&sort_key(*b))));
    let reach = if rows.len() > MAX_FULLY_COMPARED { 1 } else { rows.len() };
    let pairs = rows.iter().enumerate().flat_map(|(at, a)| rows[at + 1..].iter().take(reach).map(move |b| (*a, *b)));
    let pairs: Vec<_> = pairs.collect();
    let name = |row: usize| entrants[ranked[row]].name.clone();
    let comparisons = pairs.iter().zip(bootstrap.improvements(&pairs, RESAMPLES)).map(|((a, b), statistic)| {
        Comparison { entrant: name(*a), other: name(*b), probability_of_improvement: statistic.estimate() }
    });
    (rows.iter().map(|row| ranked[*row]).collect(), comparisons.collect())
}

fn note_on_intervals(shared: &[&Pool], ranked: &[usize]) -> Option<String> {
    let repeats = |who: usize| shared.iter().map(move |pool| pool.task.cells[who].scores.len() - 1);
    if ranked.iter().any(|who| repeats(*who).any(|repeats| repeats == 0)) {
        return Some("A task with a single trial gives no interval, and ranks without one may be luck.".into());
    }
    let has_few = ranked.iter().any(|who| repeats(*who).sum::<usize>() < MIN_REPEATS);
    has_few.then(|| "With so few trials the intervals are too narrow; add tasks or repeats.".into())
}
