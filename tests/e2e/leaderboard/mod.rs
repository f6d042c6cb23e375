//! `sandbox leaderboard`. Most tests store copies of one real trial's summary, with changes.

mod counting;
mod output;
mod pooling;
mod ranking;
mod real;
mod references;
mod selection;
mod speed;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::support::Scene;

/// The summary of one real trial. Its seed scores 1, and its reference is 11.
static SUMMARY: LazyLock<Value> = LazyLock::new(|| {
    let scene = Scene::new();
    scene.task(json!({"reference_score": 11}));
    scene.run_command("echo 2 > solution.txt", &[]).completed("finished")
});

/// Stores a trial at `out/<task>/<entrant>/<repeat>`, begun after all before it.
pub fn store(scene: &Scene, path: &str, changes: Value) {
    static STORED: AtomicU32 = AtomicU32::new(0);
    let [task, entrant, repeat] = path.split('/').collect::<Vec<_>>()[..] else { panic!("{path}") };
    let started_at = format!("2030-01-01T00:00:00.{:09}Z", STORED.fetch_add(1, Ordering::Relaxed));
    let place =
        json!({"task": task, "entrant": entrant, "repeat": repeat.parse::<u32>().unwrap(), "started_at": started_at});
    let mut summary = SUMMARY.as_object().unwrap().clone();
    summary.extend([place, changes].into_iter().flat_map(|changes| changes.as_object().unwrap().clone()));
    scene.write(&format!("out/{path}/run_summary.json"), &serde_json::to_string_pretty(&summary).unwrap());
}

pub fn store_scores(scene: &Scene, cell: &str, scores: &[f64]) {
    for (score, repeat) in scores.iter().zip(1..) {
        store(scene, &format!("{cell}/{repeat}"), json!({"final_score": score}));
    }
}

fn nothing_valid() -> Value {
    json!({"final_score": 0, "flags": ["nothing_valid"], "isolation": null})
}

fn board(scene: &Scene, flags: &[&str]) -> Value {
    scene.call(&[&["leaderboard", "out", "--json"], flags].concat()).exited(0).json()
}

fn printed(scene: &Scene, flags: &[&str]) -> String {
    scene.call(&[&["leaderboard", "out"], flags].concat()).exited(0).stdout.clone()
}

/// Returns what `pointer` finds in each item of a list.
fn column(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}
