//! From cells to totals, ranks and comparisons.

use super::pools::Pool;
use super::statistics::{self, Grid, Series, Totals};
use super::trials::Stored;
use super::{Board, Cell, Comparison, Entrant, Measure, Trial, cells, entrants};

const RESAMPLES: usize = 2000;
/// With more entrants than this, each is compared only with the next.
const MAX_FULLY_COMPARED: usize = 20;
const MAX_PASS_K: usize = 100;
/// With fewer trials than this beyond each task's first, intervals fall well short of 95%.
const MIN_REPEATS: usize = 10;

pub fn rank(stored: Stored, mut pools: Vec<Pool>) -> Board {
    let Stored { mut trials, problems, .. } = stored;
    let mut entrants = entrants::count(&trials);
    cells::fill(&mut pools, &mut entrants, &mut trials);
    let shared: Vec<_> = pools.iter().filter(|pool| pool.task.in_totals).collect();
    for (who, entrant) in entrants.iter_mut().enumerate() {
        describe(entrant, who, if shared.is_empty() { pools.iter().collect() } else { shared.clone() }, &trials);
    }
    let mut notes = Vec::new();
    let ranked_by = choose_measure(&shared, &mut notes);
    let (mut order, comparisons) = ranked_by.map(|by| place(&mut entrants, &shared, by)).unwrap_or_default();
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
    order.iter().map(|place| std::mem::take(&mut items[*place])).collect()
}

fn describe(entrant: &mut Entrant, who: usize, pools: Vec<&Pool>, trials: &[Trial]) {
    let places = pools.iter().flat_map(|pool| &pool.task.cells[who].trials);
    entrants::add_costs(entrant, &places.filter_map(|place| trials[*place].ranked()).collect::<Vec<_>>());
    let pass_fail = pools.iter().filter(|pool| pool.task.pass_fail && pool.task.in_totals);
    let counts = |cell: &Cell| (cell.scores.len(), cell.scores.iter().filter(|score| **score >= Some(1.0)).count());
    let counts: Vec<_> = pass_fail.map(|pool| counts(&pool.task.cells[who])).collect();
    let most = counts.iter().map(|(trials, _)| *trials).min().unwrap_or(0).min(MAX_PASS_K);
    let pass_at = |k| statistics::mean(counts.iter().map(|(trials, passes)| statistics::pass_at(k, *trials, *passes)));
    entrant.pass_at_k = (1..=most).filter_map(pass_at).map(statistics::tidy).collect();
}

/// The mean, unless it would leave out a task or fail to put nothing valid last.
fn choose_measure(shared: &[&Pool], notes: &mut Vec<String>) -> Option<Measure> {
    if shared.is_empty() {
        notes.push("No task was completed by every entrant under the same conditions, so there are no totals.".into());
        return None;
    }
    let unanchored = shared.iter().filter(|pool| pool.task.anchors.is_none()).count();
    let flatters_failure = |pool: &&&Pool| {
        let scores = || pool.task.cells.iter().flat_map(|cell| &cell.scores);
        !pool.task.pass_fail && scores().any(Option::is_none) && scores().flatten().any(|score| *score <= pool.floor)
    };
    let reason = match shared.iter().find(flatters_failure) {
        _ if unanchored > 0 => format!("{unanchored} of {} tasks have no reference above their seed", shared.len()),
        Some(pool) => format!("on {} a mean would not put nothing valid last", pool.task.label),
        None => return Some(Measure::Mean),
    };
    notes.push(format!("The mean rank decides, because {reason}."));
    Some(Measure::MeanRank)
}

/// Gives the ranked entrants in order, and their comparisons.
fn place(entrants: &mut [Entrant], shared: &[&Pool], by: Measure) -> (Vec<usize>, Vec<Comparison>) {
    let field: Vec<_> = (0..entrants.len()).filter(|who| entrants[*who].completed > 0).collect();
    let row = |who: &usize| shared.iter().map(|pool| cells::sample(pool, &pool.task.cells[*who])).collect();
    let grid = Grid::new(&field.iter().map(row).collect::<Vec<_>>());
    let totals = grid.totals(RESAMPLES);
    let is_ahead = |a: &Totals, b: &Totals| match (by, &a.mean, &b.mean) {
        (Measure::Mean, Some(a), Some(b)) => a.is_clearly_above(b),
        _ => b.mean_rank.is_clearly_above(&a.mean_rank),
    };
    let ranks: Vec<_> =
        totals.iter().map(|own| 1 + totals.iter().filter(|other| is_ahead(other, own)).count()).collect();
    for ((who, totals), rank) in field.iter().zip(&totals).zip(&ranks) {
        let entrant = &mut entrants[*who];
        (entrant.rank, entrant.tied) = (Some(*rank), ranks.iter().filter(|other| *other == rank).count() > 1);
        entrant.mean = totals.mean.as_ref().map(Series::estimate);
        entrant.iqm = totals.iqm.as_ref().map(Series::estimate);
        entrant.mean_rank = Some(totals.mean_rank.estimate());
    }
    let shortfall = |row: usize| match (by, &totals[row].mean) {
        (Measure::Mean, Some(mean)) => -mean.value,
        _ => totals[row].mean_rank.value,
    };
    let mut rows: Vec<_> = (0..field.len()).collect();
    rows.sort_by(|a, b| ranks[*a].cmp(&ranks[*b]).then(shortfall(*a).total_cmp(&shortfall(*b))));
    let reach = if rows.len() > MAX_FULLY_COMPARED { 1 } else { rows.len() };
    let pairs = rows.iter().enumerate().flat_map(|(at, a)| rows[at + 1..].iter().take(reach).map(move |b| (*a, *b)));
    let pairs: Vec<_> = pairs.collect();
    let name = |row: usize| entrants[field[row]].name.clone();
    let comparisons = pairs.iter().zip(grid.improvements(&pairs, RESAMPLES)).map(|((a, b), series)| Comparison {
        entrant: name(*a),
        other: name(*b),
        probability_of_improvement: series.estimate(),
    });
    (rows.iter().map(|row| field[*row]).collect(), comparisons.collect())
}

fn note_on_intervals(shared: &[&Pool], ranked: &[usize]) -> Option<String> {
    let repeats = |who: usize| shared.iter().map(move |pool| pool.task.cells[who].scores.len() - 1);
    if ranked.iter().any(|who| repeats(*who).any(|repeats| repeats == 0)) {
        return Some("A task with a single trial gives no interval, and ranks without one may be luck.".into());
    }
    let has_few = ranked.iter().any(|who| repeats(*who).sum::<usize>() < MIN_REPEATS);
    has_few.then(|| "With so few trials the intervals are too narrow; add tasks or repeats.".into())
}
