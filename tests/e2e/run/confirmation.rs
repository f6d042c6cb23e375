//! The final score is the best version's in a fresh container.

use serde_json::{Value, json};

use super::evaluating;
use crate::support::{Scene, assert_fields};

/// A solution is two scores: one beside the agent, and one where the private file is. NaN is invalid.
fn scene(seed: &str) -> Scene {
    let scene = Scene::new();
    scene.task(json!({"failure_score": -7, "scorer": {"private": ["held-out"]}}));
    scene.write("task/held-out", "data");
    scene.write("task/seed.txt", seed);
    scene.write(
        "task/evaluator.py",
        "import os\ndef evaluate(path):\n    scores = open(path).read().split()\n    \
         return {'combined_score': float(scores[os.path.exists('/eval/held-out')])}\n",
    );
    scene
}

#[track_caller]
fn flagged(scene: &Scene, versions: &[&str], flags: &[&str], flag: &str) -> Value {
    let summary = scene.run_command(&evaluating(versions), flags).completed("finished");
    assert!(summary["flags"].as_array().unwrap().contains(&json!(flag)), "{summary:#}");
    summary
}

#[test]
fn a_lower_confirmed_score_stands() {
    let summary = flagged(&scene("1 1"), &["9 0.5", "5 5"], &[], "confirmation_differs");
    assert_fields(&summary, json!({"best_score": 9.0, "final_score": 0.5, "final_checkpoint": 1}));
}

#[test]
fn the_seeds_confirmed_score_stands_if_the_best_is_invalid() {
    let summary = flagged(&scene("1 2"), &["9 nan", "5 5"], &[], "confirmation_failed");
    assert_fields(&summary, json!({"best_score": 9.0, "final_score": 2.0, "final_checkpoint": 0}));
}

#[test]
fn with_nothing_valid_the_failure_score_stands() {
    let scene = scene("nan nan");
    let summary = flagged(&scene, &["nan 5"], &[], "nothing_valid");
    assert_fields(
        &summary,
        json!({"baseline_score": null, "best_score": null, "final_score": -7.0, "final_checkpoint": null}),
    );
    assert!(!scene.path("run/best.txt").exists());
}

#[test]
fn no_confirm_takes_the_best_score_and_promises_the_agent_no_confirmation() {
    let scene = scene("1 1");
    assert_fields(&flagged(&scene, &["9 0.5"], &["--no-confirm"], "unconfirmed"), json!({"final_score": 9.0}));
    assert!(!scene.path("run/confirmation").exists());
    assert!(!scene.read("run/workspace/TASK.md").contains("once more"));
}
