//! `make bench-leaderboard` runs this at full size. It prints time and memory, and asserts neither.

use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};

use super::*;
use crate::report::view::Viewer;

#[test]
fn many_trials_are_all_ranked() {
    let tasks = std::env::var("LEADERBOARD_TASKS").map_or(1, |tasks| tasks.parse().unwrap());
    let scene = Scene::new();
    for trial in 0..tasks * 100_u32 {
        let (task, entrant, repeat) = (trial / 100, trial / 10 % 10, trial % 10 + 1);
        let score = f64::from(entrant) + f64::from(trial * 7919 % 1009) / 300.0;
        store(&scene, &format!("t{task}/e{entrant}/{repeat}"), json!({"final_score": score}));
    }
    let start = Instant::now();
    let finished = scene.sandbox(&["leaderboard", "out", "--json"]).output().unwrap();
    println!("{} trials in {:.2?}", tasks * 100, start.elapsed());
    let board: Value = serde_json::from_slice(&finished.stdout).unwrap();
    assert_eq!(column(&board["entrants"], "/completed"), json!(vec![tasks * 10; 10]));
    assert_eq!(board["comparisons"].as_array().unwrap().len(), 45);

    let start = Instant::now();
    let viewer = Viewer::start(&scene, "out");
    assert!(viewer.get("").contains(&format!("{0} of {0} trials completed", tasks * 100)));
    println!("from starting the viewer to its overview: {:.2?}", start.elapsed());
    store(&scene, "t0/e0/11", json!({}));
    let start = Instant::now();
    assert!(viewer.get("").contains(&format!("{0} of {0} trials completed", tasks * 100 + 1)));
    println!("the overview after one more result: {:.2?}", start.elapsed());
}

#[test]
fn trials_with_metrics_of_their_own_each_get_a_row() {
    let trials = 60 * std::env::var("LEADERBOARD_TASKS").map_or(1_usize, |tasks| tasks.parse().unwrap());
    let scene = Scene::new();
    for trial in 1..=trials {
        let metric = format!("m{trial}");
        store(&scene, &format!("t/e/{trial}"), json!({"metrics": {metric: 1}}));
    }
    let finished = scene.sandbox(&["leaderboard", "out", "--rows", "trials", "--format", "csv"]).output().unwrap();
    let peak = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss();
    println!("{} MB of CSV in at most {} MiB", finished.stdout.len() / 1_000_000, peak / 1024);
    let csv = String::from_utf8(finished.stdout).unwrap();
    assert_eq!((csv.lines().count(), csv.matches(",metric.m").count()), (trials + 1, trials));
}
