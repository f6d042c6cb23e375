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

/// A solution is its score, and then `needs-tmp` if it is valid only beside its agent, or `fails-private`.
fn fragile_scene(scorer: Value) -> Scene {
    let scene = Scene::new();
    scene.task(json!({"scorer": scorer}));
    scene.write("task/held-out", "data");
    scene.write(
        "task/evaluator.py",
        "import os\ndef evaluate(path):\n    words = open(path).read().split()\n    \
         assert 'needs-tmp' not in words or os.path.exists('/tmp/helper')\n    \
         assert 'fails-private' not in words or not os.path.exists('/eval/held-out')\n    \
         return {'combined_score': float(words[0])}\n",
    );
    scene
}

#[track_caller]
fn final_of(scene: &Scene, versions: &[&str]) -> Value {
    let summary = scene.run_command(&format!("touch /tmp/helper; {}", evaluating(versions)), &[]).completed("finished");
    assert!(summary["flags"].as_array().unwrap().contains(&json!("confirmation_failed")), "{summary:#}");
    scene.call(&["verify", "run", "--task", "task"]).exited(0);
    summary
}

fn confirmed(scene: &Scene) -> Vec<Value> {
    scene.events("confirmed").iter().map(|event| event["checkpoint"].clone()).collect()
}

#[test]
fn the_next_best_version_that_holds_in_a_fresh_container_is_final() {
    let scene = fragile_scene(json!({}));
    let summary = final_of(&scene, &["3", "5", "9 needs-tmp", "7 needs-tmp"]);
    assert_fields(&summary, json!({"best_score": 9.0, "final_score": 5.0, "final_checkpoint": 2}));
    assert_eq!((confirmed(&scene), scene.read("run/best.txt")), (vec![json!(3), json!(4), json!(2)], "5\n".into()));
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn only_the_first_version_that_holds_on_the_public_files_sees_the_private_ones() {
    let scene = fragile_scene(json!({"private": ["held-out"]}));
    assert_fields(&final_of(&scene, &["3", "5", "9 needs-tmp"]), json!({"final_score": 5.0}));
    assert_eq!(confirmed(&scene), [2]);

    let scene = fragile_scene(json!({"private": ["held-out"]}));
    assert_fields(&final_of(&scene, &["3", "5 fails-private", "9 needs-tmp"]), json!({"final_score": 1.0}));
    assert_eq!(confirmed(&scene), [2, 0]);
}
