//! `make bench-leaderboard` runs this at full size. It prints times, and asserts none.

use std::time::Instant;

use serde_json::json;

use super::tab::Tab;
use super::view::Viewer;
use crate::leaderboard::store;
use crate::support::{Running, Scene};

const VERSIONS: u32 = 20;

#[test]
#[ignore = "it measures: `make bench-leaderboard`"]
fn an_open_overview_shows_each_verdict_among_many_trials() {
    let stored = 100 * std::env::var("LEADERBOARD_TASKS").map_or(1_u32, |tasks| tasks.parse().unwrap());
    let scene = Scene::new();
    for trial in 0..stored {
        store(&scene, &format!("t{}/e{}/{}", trial / 100, trial / 10 % 10, trial % 10 + 1), json!({}));
    }
    let line = format!(
        "for n in $(seq 101 {}); do echo $n > solution.txt; ./run_eval.sh; touch scored$n; \
         until [ -e go$n ]; do sleep 0.1; done; done",
        100 + VERSIONS
    );
    let mut run = Running::start(scene.sandbox(&["run", "task", "--out", "out/live", "--command", &line]));
    let viewer = Viewer::start(&scene, "out");
    let mut tab = Tab::open(&scene, &viewer.url);
    let mut waits = Vec::new();
    for score in 101..=100 + VERSIONS {
        run.until("a verdict", || scene.path(&format!("out/live/workspace/scored{score}")).exists());
        let start = Instant::now();
        tab.until_it_shows(&format!("{score} so far"));
        waits.push(start.elapsed());
        scene.write(&format!("out/live/workspace/go{score}"), "");
    }
    run.finish().exited(0);
    waits.sort();
    let (median, longest) = (waits[waits.len() / 2], waits[waits.len() - 1]);
    println!("from a verdict to the overview of {stored} trials: {median:.2?}, and at most {longest:.2?}");
}
