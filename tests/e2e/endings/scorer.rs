//! A scorer that reports that its judge is missing.

use serde_json::json;

use super::upstream::Upstream;
use super::{assert_says, diagnostics};
use crate::support::{Running, Scene, assert_fields, bash, done};

/// The judge is missing when this Python expression holds.
fn scene_where(is_missing: &str) -> Scene {
    let scene = Scene::new();
    let evaluator = format!(
        "def evaluate(path):\n    score = float(open(path).read())\n    if {is_missing}:\n        \
         return {{'combined_score': 50, 'status': 'external_missing_judge'}}\n    return {{'combined_score': score}}\n"
    );
    scene.write("task/evaluator.py", &evaluator);
    scene
}

#[test]
fn for_the_seed_it_stops_the_trial_before_any_request() {
    let (scene, upstream) = (scene_where("True"), Upstream::playing(json!([done()])));
    let summary = Running::start(upstream.run(&scene, &[])).finish().ended("scorer_failed", 5);
    assert_fields(&summary, json!({"baseline_score": null, "best_score": null, "actual_turns": null}));
    assert!(upstream.requests().is_empty() && scene.events("scored").is_empty());
    assert_says(&diagnostics(&scene)["headline"], "never started");
}

#[test]
fn for_one_version_only_it_is_that_versions_failure() {
    let scene = scene_where("score == 9");
    let steps = json!([bash("for n in 9 2; do echo $n > solution.txt; ./run_eval.sh; done"), done()]);
    assert_eq!(scene.run_script(steps, &[]).completed("finished")["final_score"], 2.0);
    assert_says(&diagnostics(&scene)["invalid_checkpoints"][0]["reason"], "missing");
}

#[test]
fn for_a_version_and_now_for_the_seed_too_it_stops_the_trial() {
    // The seed is first scored beside the workspace, and then again in a container that has none.
    let scene = scene_where("score == 9 or ' /workspace ' not in open('/proc/mounts').read()");
    let steps = json!([bash("for n in 2 9; do echo $n > solution.txt; ./run_eval.sh; done"), done()]);
    let summary = scene.run_script(steps, &[]).ended("scorer_failed", 5);
    assert_fields(&summary, json!({"baseline_score": 1.0, "best_score": 2.0}));
    assert_fields(&diagnostics(&scene), json!({"unscored_checkpoints": [2], "invalid_checkpoints": []}));
}
