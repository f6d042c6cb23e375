//! Long searches: going on, stopping at a score, starting from a result, hints, and teams.

mod hints;
mod keep_going;
mod lineage;
mod stopping;
mod team;
mod team_failures;

use serde_json::Value;

use crate::support::{Running, Scene};

const CLIS: [&str; 2] = ["claude-code", "codex"];

/// Returns a shell line that has each of these numbers scored in turn.
fn scoring(numbers: &str) -> String {
    format!("for n in {numbers}; do echo $n > solution.txt; ./run_eval.sh; done; true")
}

/// Returns the prompt of each start of the agent in the run `dir`.
fn prompts(scene: &Scene, dir: &str) -> Vec<String> {
    let started = scene.events_in(dir, "segment_started");
    started.iter().map(|event| event["prompt"].as_str().unwrap().to_owned()).collect()
}

/// Returns the label of each pool on the leaderboard of these directories.
fn pools(scene: &Scene, dirs: &[&str]) -> Vec<String> {
    let board = scene.call(&[&["leaderboard", "--json"], dirs].concat()).exited(0).json();
    board["tasks"].as_array().unwrap().iter().map(|task| task["label"].as_str().unwrap().to_owned()).collect()
}

/// Returns `field` of each member in a team's summary.
fn of_members(summary: &Value, field: &str) -> Value {
    summary["members"].as_array().unwrap().iter().map(|member| member[field].clone()).collect()
}

fn until_file(running: &mut Running, scene: &Scene, name: &str) {
    running.until(name, || scene.path(name).exists());
}
