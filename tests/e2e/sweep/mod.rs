//! `sandbox sweep`.

mod accounts;
mod agent_files;
mod bad_input;
mod directory;
mod kills;
mod machines;
mod references;
mod timed;
mod workers;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Finished, Running, Scene, assert_says, containers_of};

/// Writes `sweep.yaml` with `keys` in place of those of one task and one agent, which scores 2.
fn write_sweep(scene: &Scene, keys: Value) {
    let mut file = json!({"tasks": ["task"], "agents": [{"name": "two", "command": "echo 2 > solution.txt"}]});
    file.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    scene.write("sweep.yaml", &serde_json::to_string_pretty(&file).unwrap());
}

fn command(scene: &Scene, flags: &[&str]) -> Command {
    scene.sandbox(&[&["sweep", "sweep.yaml", "--out", "out", "--json"], flags].concat())
}

fn sweep(scene: &Scene, flags: &[&str]) -> Finished {
    let finished = Running::start(command(scene, flags)).finish();
    assert_eq!(containers_of(finished.pid), Vec::<String>::new());
    finished
}

fn summary(scene: &Scene, path: &str) -> Value {
    scene.json(&format!("out/{path}/run_summary.json"))
}

fn count_events(scene: &Scene, path: &str, kind: &str) -> usize {
    let log = std::fs::read_to_string(scene.path(&format!("out/{path}/events.jsonl"))).unwrap_or_default();
    log.matches(&format!(r#""event":"{kind}""#)).count()
}
