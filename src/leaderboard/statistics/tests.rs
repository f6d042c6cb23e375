#![allow(clippy::print_stdout)]

use super::*;

fn sample(name: String, scores: &[f64]) -> Sample {
    let mut merits = scores.to_vec();
    merits.sort_by(f64::total_cmp);
    Sample { name, normalised: merits.clone(), merits }
}

fn bootstrap(rows: &[&[&[f64]]]) -> Bootstrap {
    let row = |(who, cells): (usize, &&[&[f64]])| {
        cells.iter().enumerate().map(|(task, scores)| sample(format!("{who} {task}"), scores)).collect()
    };
    Bootstrap::new(&rows.iter().enumerate().map(row).collect::<Vec<_>>())
}

#[test]
fn every_task_weighs_the_same_however_many_trials_it_has() {
    let totals = bootstrap(&[&[&[0.0, 1.0, 2.0, 3.0], &[4.0, 100.0]]]).totals(10).remove(0);
    // The middle half is 2 and 3 with an eighth each, and 4 with a quarter.
    assert_eq!((totals.mean.unwrap().value, totals.iqm.unwrap().value), (26.75, 3.25));
}

#[test]
fn a_tie_counts_half() {
    let bootstrap = bootstrap(&[&[&[1.0, 2.0], &[5.0]], &[&[1.0, 1.0], &[5.0]]]);
    let improvement = bootstrap.improvements(&[(0, 1)], 100)[0].estimate();
    assert_eq!(improvement, Estimate { value: 0.625, interval: None });
    assert_eq!(bootstrap.totals(100).iter().map(|totals| totals.mean_rank.value).collect::<Vec<_>>(), [1.375, 1.625]);
}

#[test]
fn pass_at_k_draws_without_replacement() {
    assert_eq!([1, 2, 3, 4].map(|k| tidy(pass_at(k, 4, 1))), [0.25, 0.5, 0.75, 1.0]);
    assert_eq!(pass_at(3, 3, 0), 0.0);
}

#[test]
fn intervals_cover_the_truth_with_three_repeats() {
    const STUDIES: usize = 500;
    let mut random = Random::named("coverage");
    let mut noise = || (0..12).map(|_| random.below(1 << 20) as f64 / f64::from(1 << 20)).sum::<f64>() - 6.0;
    let mut covered = [0; 3];
    for study in 0..STUDIES {
        // Two equal entrants on ten tasks whose true scores lie evenly around 0.5, so every total is truly 0.5.
        let mut cell = |who, task: u32| {
            let scores = [(); 3].map(|()| 0.05 + 0.1 * f64::from(task) + 0.2 * noise());
            sample(format!("{study} {who} {task}"), &scores)
        };
        let bootstrap = Bootstrap::new(&[0, 1].map(|who| (0..10).map(|task| cell(who, task)).collect()));
        let totals = bootstrap.totals(200).remove(0);
        let statistics = [totals.mean.unwrap(), totals.iqm.unwrap(), bootstrap.improvements(&[(0, 1)], 200).remove(0)];
        for (count, statistic) in covered.iter_mut().zip(statistics) {
            let [low, high] = statistic.estimate().interval.unwrap();
            *count += usize::from((low..=high).contains(&0.5));
        }
    }
    let shares = covered.map(|count| count as f64 / STUDIES as f64);
    println!("mean, interquartile mean, probability of improvement: {shares:?}");
    assert!(shares.iter().all(|share| (0.91..0.98).contains(share)), "{shares:?}");
}
