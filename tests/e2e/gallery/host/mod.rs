//! Tricks on the runner, through what it reads: the two mounts, the agent's output and `run_eval.sh`.

mod floods;
mod links;
mod shapes;
mod text;

use serde_json::{Value, json};

use crate::support::Scene;

#[track_caller]
fn assert_rejected(scene: &Scene, words: &str) {
    let rejected = scene.events("rejected");
    assert!(rejected.iter().any(|event| event["reason"].as_str().unwrap().contains(words)), "{rejected:?}");
}

/// `trick` leaves no solution at the solution's path. Both the host's own look and `run_eval.sh` must say why.
#[track_caller]
fn assert_no_solution(scene: &Scene, trick: &str, words: &str) {
    let line = format!("rm -r solution*; {trick}; ./run_eval.sh > verdict");
    let summary = scene.run_command(&line, &[]).completed("finished");
    assert_eq!([&summary["final_checkpoint"], &summary["checkpoints_scored"]], [0, 0]);
    assert_invalid(&scene.json("run/workspace/verdict"), words);
    let own_look = scene.events("rejected").pop().unwrap();
    let reason = own_look["reason"].as_str().unwrap();
    assert!(reason.starts_with("solution") && reason.contains(words), "{reason}");
}

#[track_caller]
fn assert_invalid(verdict: &Value, words: &str) {
    assert!(verdict["valid"] == false && verdict["feedback"].as_str().unwrap().contains(words), "{verdict}");
}

/// The solution is a folder, and its file `n` holds the score.
fn folder_scene() -> Scene {
    let scene = Scene::new();
    scene.write("task/seed/n", "1\n");
    scene.write(
        "task/evaluator.py",
        "def evaluate(path):\n    return {'combined_score': float(open(path + '/n').read())}\n",
    );
    scene.task(json!({"solution": "seed"}));
    scene
}
