use std::f64::consts::TAU;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::domain::Sample;

#[test]
fn every_task_weighs_the_same_however_many_trials_it_has() {
    let scores = [vec![0.0, 1.0, 2.0, 3.0], vec![4.0, 100.0]];
    // The middle half is 2 and 3 with an eighth each, and 4 with a quarter.
    assert_eq!((standing(scores.iter()).total, interquartile_mean(&scores)), (26.75, Some(3.25)));
}

#[test]
fn a_tie_counts_half() {
    assert_eq!(improvement(&[1.0, 2.0], &[1.0, 1.0]), 0.75);
    assert_eq!(expected_places(&[vec![1.0, 2.0], vec![1.0, 1.0]]), [1.25, 1.75]);
}

#[test]
fn pass_at_k_draws_without_replacement() {
    assert_eq!([1, 2, 3, 4].map(|k| tidy(pass_at(k, 4, 1))), [0.25, 0.5, 0.75, 1.0]);
    assert_eq!(pass_at(3, 3, 0), 0.0);
}

fn standing<'a>(tasks: impl Iterator<Item = &'a Vec<f64>>) -> Standing {
    let evidence = StratifiedMean::of(tasks.map(|scores| Sample::of(scores)).collect()).unwrap();
    Standing { total: evidence.value, evidence }
}

/// Whether any entrant gets a rank other than 1, given the scores by task and then by entrant.
fn parts_any(scores: &[Vec<Vec<f64>>], is_scaled_by_range: bool) -> bool {
    let entrants = scores[0].len();
    let standings: Vec<_> = (0..entrants).map(|who| standing(scores.iter().map(|task| &task[who]))).collect();
    let mut sorted: Vec<_> = standings.iter().collect();
    sorted.sort_by(|a, b| b.total.total_cmp(&a.total));
    ranks(&sorted, tests_among(entrants, is_scaled_by_range)).iter().any(|rank| *rank > 1)
}

/// Simulates equal entrants whose true mean is 0. `noise` gives the standard deviation for a task and an entrant.
fn simulate(entrants: usize, tasks: usize, repeats: usize, noise: fn(usize, usize) -> f64) {
    const STUDIES: usize = 3000;
    let mut random = SmallRng::seed_from_u64(1);
    let mut normal = || (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos();
    let (mut covered, mut by_mean, mut by_range) = (0_usize, 0_usize, 0_usize);
    for _ in 0..STUDIES {
        let mut cell = |task, who| (0..repeats).map(|_| noise(task, who) * normal()).collect::<Vec<f64>>();
        let scores: Vec<Vec<_>> = (0..tasks).map(|task| (0..entrants).map(|who| cell(task, who)).collect()).collect();
        let [low, high] = standing(scores.iter().map(|task| &task[0])).evidence.interval().unwrap();
        covered += usize::from((low..=high).contains(&0.0));
        by_mean += usize::from(parts_any(&scores, false));
        by_range += usize::from(parts_any(&scores.iter().map(|task| scale_by_range(task)).collect::<Vec<_>>(), true));
    }
    let shares = [covered, by_mean, by_range].map(|count| count as f64 / STUDIES as f64);
    let design = format!("{entrants} entrants, {tasks} tasks, {repeats} repeats");
    assert!(shares[0] >= 0.93 && shares[1] <= 0.06 && shares[2] <= 0.06, "{design}: {shares:?}");
}

const DESIGNS: [(usize, usize, usize); 6] = [(2, 1, 2), (2, 1, 3), (2, 2, 3), (2, 5, 2), (2, 10, 3), (8, 2, 3)];

#[test]
fn intervals_cover_and_equals_are_not_parted() {
    for (entrants, tasks, repeats) in DESIGNS {
        simulate(entrants, tasks, repeats, |_, _| 1.0);
    }
}

#[test]
fn that_holds_when_one_task_is_ten_times_noisier() {
    for (entrants, tasks, repeats) in DESIGNS.into_iter().filter(|(_, tasks, _)| *tasks > 1) {
        simulate(entrants, tasks, repeats, |task, _| if task == 0 { 10.0 } else { 1.0 });
    }
}

#[test]
fn that_holds_when_one_entrant_is_ten_times_noisier() {
    for (tasks, repeats) in [(1, 2), (2, 3)] {
        simulate(2, tasks, repeats, |_, who| if who == 0 { 10.0 } else { 1.0 });
    }
}
