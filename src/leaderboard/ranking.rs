//! Computes the totals, ranks and comparisons from the cells.

use super::pools::Pool;
use super::statistics::{self, Standing, tidy};
use super::trials::Stored;
use super::{Board, BoardTrial, Cell, Comparison, Entrant, Estimate, Measure, cells, completeness, entrants};
use crate::domain::{StratifiedMean, mean, text};

/// The number of entrants up to which all pairs are compared. With more, each is compared only with the next.
const MAX_FULLY_COMPARED: usize = 20;
const MAX_PASS_K: usize = 100;

pub fn rank(stored: Stored, mut pools: Vec<Pool>) -> Board {
    let Stored { mut trials, problems, .. } = stored;
    let mut entrants = entrants::count(&trials);
    cells::fill(&mut pools, &mut entrants, &mut trials);
    let incomplete = completeness::divide(&mut pools, &mut entrants);
    pools.iter_mut().for_each(|pool| cells::place(pool, &entrants));
    let shared: Vec<_> = pools.iter().filter(|pool| pool.task.in_totals).collect();
    for (who, entrant) in entrants.iter_mut().enumerate() {
        add_details(entrant, who, if shared.is_empty() { pools.iter().collect() } else { shared.clone() }, &trials);
    }
    let mut notes = Vec::new();
    let ranked_by = choose_measure(&shared, &entrants, &mut notes);
    let ranking = ranked_by.map(|by| assign_ranks(&mut entrants, &shared, &trials, by, &mut notes));
    notes.extend(incomplete);
    let (mut order, comparisons) = ranking.unwrap_or_default();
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
    entrant.pass_at_k = (1..=most).filter_map(pass_at).map(tidy).collect();
}

/// Chooses the mean, unless it would leave out a task, or would count a trial with nothing valid no worse than a valid
/// one. Then it chooses the mean rank, and adds a note that says why.
fn choose_measure(shared: &[&Pool], entrants: &[Entrant], notes: &mut Vec<String>) -> Option<Measure> {
    if shared.is_empty() {
        notes.push("No task was completed by two entrants under the same conditions, so there are no totals.".into());
        return None;
    }
    let unanchored = shared.iter().filter(|pool| pool.task.anchors.is_none());
    let unanchored: Vec<_> = unanchored.map(|pool| pool.task.label.clone()).collect();
    let hides_failure = |pool: &&&Pool| {
        let ranked = || pool.task.cells.iter().zip(entrants).filter(|(_, entrant)| entrant.is_complete());
        let scores = || ranked().flat_map(|(cell, _)| &cell.scores);
        let beats_floor = |score: &f64| pool.rules.direction.is_better(*score, pool.rules.floor());
        !pool.task.pass_fail && scores().any(Option::is_none) && !scores().flatten().all(beats_floor)
    };
    let reason = match shared.iter().find(hides_failure) {
        _ if !unanchored.is_empty() => {
            format!(
                "the seed's score, or a reference that beats it, is missing for {} of {} ({}). `--references FILE` \
                 gives reference scores, with no trial run again",
                unanchored.len(),
                text::count(shared.len(), "task"),
                text::some_names(&unanchored)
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
fn assign_ranks(
    entrants: &mut [Entrant],
    shared: &[&Pool],
    trials: &[BoardTrial],
    by: Measure,
    notes: &mut Vec<String>,
) -> (Vec<usize>, Vec<Comparison>) {
    let ranked: Vec<_> = (0..entrants.len()).filter(|who| entrants[*who].is_complete()).collect();
    let tasks: Vec<_> = shared.iter().map(|pool| TaskScores::new(pool, &ranked)).collect();
    // Each item holds an entrant's index in `ranked`, and its standing.
    let mut rows: Vec<(usize, Standing)> = Vec::new();
    for (row, who) in ranked.iter().enumerate() {
        rows.extend(add_totals(&mut entrants[*who], row, &tasks, trials, by).map(|standing| (row, standing)));
    }
    rows.sort_by(|a, b| b.1.total.total_cmp(&a.1.total));
    let standings: Vec<_> = rows.iter().map(|(_, standing)| standing).collect();
    let tests = statistics::tests_among(rows.len(), by == Measure::MeanRank);
    let ranks = statistics::ranks(&standings, tests);
    for ((row, _), rank) in rows.iter().zip(&ranks) {
        let entrant = &mut entrants[ranked[*row]];
        entrant.rank = Some(*rank);
        entrant.tied = ranks.iter().filter(|other| *other == rank).count() > 1;
    }
    if standings.iter().any(|standing| standing.evidence.lacks_repeats()) {
        notes.push("An entrant with a single trial of a task is clearly ahead of nobody, and behind nobody.".into());
    }

    let reach = if rows.len() > MAX_FULLY_COMPARED { 1 } else { rows.len() };
    let mut comparisons = Vec::new();
    for (at, (a, ours)) in rows.iter().enumerate() {
        for (b, theirs) in rows[at + 1..].iter().take(reach) {
            let chances = tasks.iter().map(|task| statistics::improvement(&task.merits[*a], &task.merits[*b]));
            comparisons.push(Comparison {
                entrant: entrants[ranked[*a]].name.clone(),
                other: entrants[ranked[*b]].name.clone(),
                probability_of_improvement: without_interval(mean(chances).unwrap_or(0.5)),
                clearly_ahead: ours.is_clearly_ahead(theirs, tests),
            });
        }
    }
    (rows.iter().map(|(row, _)| ranked[*row]).collect(), comparisons)
}

/// One task's scores in the forms that the totals take. Each list has an item for each ranked entrant.
struct TaskScores<'a> {
    pool: &'a Pool,
    cells: Vec<&'a Cell>,
    merits: Vec<Vec<f64>>,
    /// The scores on a scale that needs no anchors.
    scaled: Vec<Vec<f64>>,
    /// The size on that scale of one unit of the task's scores.
    scaled_unit: f64,
    places: Vec<f64>,
}

impl<'a> TaskScores<'a> {
    fn new(pool: &'a Pool, ranked: &[usize]) -> Self {
        let own: Vec<_> = ranked.iter().map(|who| &pool.task.cells[*who]).collect();
        let merits: Vec<_> = own.iter().map(|cell| cells::merits(pool, cell)).collect();
        let scaled = if pool.rules.pass_fail { merits.clone() } else { statistics::scale_by_range(&merits) };
        let scaled_unit = statistics::unit_by_range(&merits);
        Self { pool, cells: own, places: statistics::expected_places(&merits), merits, scaled, scaled_unit }
    }
}

/// Sets the totals of the entrant that is item `row` of each task, and returns its standing.
fn add_totals(
    entrant: &mut Entrant,
    row: usize,
    tasks: &[TaskScores],
    trials: &[BoardTrial],
    by: Measure,
) -> Option<Standing> {
    let sample =
        |task: &TaskScores, values: &[f64], unit| cells::sample(task.pool, task.cells[row], (values, unit), trials);
    let unit =
        |task: &TaskScores| task.pool.task.anchors.map_or(1.0, |anchors| (anchors.one - anchors.zero).abs().recip());
    let anchored = || tasks.iter().filter(|task| task.pool.task.anchors.is_some());
    let normalised: Vec<_> = anchored().map(|task| cells::normalised(task.pool, task.cells[row])).collect();
    let samples = anchored().zip(&normalised).map(|(task, values)| sample(task, values, unit(task)));
    let average = StratifiedMean::of(samples.collect());
    let mean_rank = without_interval(mean(tasks.iter().map(|task| task.places[row]))?);
    entrant.mean = average.as_ref().map(|it| Estimate { value: tidy(it.value), interval: it.interval() });
    entrant.iqm = statistics::interquartile_mean(&normalised).map(without_interval);
    entrant.mean_rank = Some(mean_rank);
    match by {
        Measure::Mean => average.map(|evidence| Standing { total: tidy(evidence.value), evidence }),
        // A few places say too little about noise, so the scores behind them are tested.
        Measure::MeanRank => {
            StratifiedMean::of(tasks.iter().map(|task| sample(task, &task.scaled[row], task.scaled_unit)).collect())
                .map(|evidence| Standing { total: -mean_rank.value, evidence })
        }
    }
}

fn without_interval(value: f64) -> Estimate {
    Estimate { value: tidy(value), interval: None }
}
