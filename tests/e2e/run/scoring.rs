//! What a scorer's answer means, and which version wins.

use serde_json::{Value, json};

use super::evaluating;
use crate::support::{Scene, assert_fields, assert_says, done, with_growing_limit};

/// The solution is the Python expression that the evaluator returns.
const ECHO: &str = "def evaluate(path):\n    return eval(open(path).read())\n";

fn verdict(scene: &Scene, checkpoint: u32) -> Value {
    scene.json(&format!("run/checkpoints/{checkpoint:04}/verdict.json"))
}

#[test]
fn an_invalid_result_never_beats_a_negative_one_and_the_earliest_wins_a_tie() {
    let scene = Scene::new();
    scene.write("task/evaluator.py", ECHO);
    scene.write("task/seed.txt", "dict(combined_score=-30)");
    let valid = ["dict(combined_score=-2)", "dict(combined_score=-2.0)"];
    let invalid = [
        "dict(combined_score=9, validity=0)",
        "dict(combined_score=9, valid=False)",
        r#"dict(combined_score=float("nan"))"#,
        r#"dict(combined_score=float("inf"))"#,
        r#"dict(combined_score=0, error="failed")"#,
        "dict(other=9)",
        "1 / 0",
    ];
    let run = scene.run_command(&evaluating(&[&valid[..], &invalid].concat()), &[]);
    assert_fields(
        &run.completed("finished"),
        json!({"baseline_score": -30.0, "final_score": -2.0, "final_checkpoint": 1, "checkpoints_scored": 9}),
    );
    let seen: Vec<Value> = scene.read("run/workspace/verdicts").lines().flat_map(serde_json::from_str).collect();
    assert_eq!(seen, (1..=9).map(|checkpoint| verdict(&scene, checkpoint)).collect::<Vec<_>>());
    for (verdict, version) in seen[valid.len()..].iter().zip(invalid) {
        assert!(verdict["valid"] == false && verdict["feedback"] != "", "{version}: {verdict}");
    }
    assert_fields(&verdict(&scene, 5), json!({"combined_score": null}));
}

#[test]
fn equal_bytes_are_scored_once_and_a_blank_solution_never() {
    let scene = Scene::new();
    let run = scene.run_command(&format!("{}; echo > solution.txt", evaluating(&["5", "1", "5"])), &[]);
    assert_fields(&run.completed("finished"), json!({"checkpoints_scored": 1, "final_score": 5.0}));
}

#[test]
fn what_is_printed_is_no_verdict() {
    let scene = Scene::new();
    scene.write("task/evaluator.py", ECHO);
    scene.write("task/seed.txt", "dict(combined_score=1)");
    let print = r#"print("{\"combined_score\": 99}", flush=True)"#;
    let versions = [format!("{print} or dict(combined_score=2)"), format!(r#"{print} or __import__("os")._exit(0)"#)];
    let run = scene.run_command(&evaluating(&[&versions[0], &versions[1]]), &[]);
    assert_fields(&run.completed("finished"), json!({"final_score": 2.0}));
    assert_fields(&verdict(&scene, 2), json!({"valid": false, "combined_score": null}));
    assert_eq!(scene.read("run/checkpoints/0001/scorer.log"), "{\"combined_score\": 99}\n");
}

#[test]
fn a_cascade_stops_at_the_first_threshold_that_is_missed() {
    let scene = Scene::new();
    scene.task(json!({"scorer": {"cascade": [5]}}));
    scene.write(
        "task/evaluator.py",
        "def evaluate_stage1(path):\n    return {'combined_score': float(open(path).read()), 'first': 1}\n\
         def evaluate_stage2(path):\n    return {'combined_score': 10 * float(open(path).read()), 'second': 1}\n\
         evaluate = evaluate_stage2\n",
    );
    assert_fields(&scene.run_command(&evaluating(&["6"]), &[]).completed("finished"), json!({"final_score": 60.0}));
    assert_eq!(verdict(&scene, 0)["metrics"], json!({"combined_score": 1.0, "first": 1.0}));
    assert_eq!(verdict(&scene, 1)["metrics"], json!({"combined_score": 60.0, "first": 1.0, "second": 1.0}));
}

#[test]
fn a_command_scores_by_its_last_line_and_its_exit_code() {
    let scene = Scene::new();
    scene.task(json!({"scorer": {"python": null, "command": ["./score.sh", "speed"], "metric": "speed"}}));
    scene.write(
        "task/score.sh",
        "#!/bin/sh\necho '{\"speed\": 99}'\nn=$(cat \"$2\")\necho \"{\\\"$1\\\": $n, \\\"feedback\\\": \\\"$PWD\\\"}\"\n[ $n != 8 ]\n",
    );
    let run = scene.run_command(&evaluating(&["4", "8", "words"]), &[]);
    assert_fields(&run.completed("finished"), json!({"final_score": 4.0, "checkpoints_scored": 3}));
    assert_fields(&verdict(&scene, 1), json!({"feedback": "/eval", "isolation": "subprocess"}));
    assert_says(&verdict(&scene, 2).to_string(), &["exited with code 1", r#""valid":false"#]);
    assert_says(&verdict(&scene, 3).to_string(), &["not a JSON object", r#""valid":false"#]);
}

#[test]
fn a_scorer_past_its_time_limit_is_killed_with_its_children() {
    let scorer = "#!/bin/sh\nif grep -q hang \"$1\"; then (setsid sleep 7001 &); sleep 7002; fi\necho '{\"combined_score\": 1}'\n";
    let agent = "echo hang > try; { ./run_eval.sh try; touch scored; } & \
        sleepers() { cat /proc/[0-9]*/cmdline | tr '\\0' _ | grep -o 'sleep_700[12]' | wc -l; }; \
        until [ -e scored ]; do [ $(sleepers) = 2 ] && touch seen && break; sleep 0.1; done; wait; sleepers > left";
    let (scene, run, seconds) = with_growing_limit(4, |seconds| {
        let scene = Scene::new();
        scene.task(json!({"scorer": {"python": null, "command": ["./score.sh"], "timeout": format!("{seconds}s")}}));
        scene.write("task/score.sh", scorer);
        let run = scene.run_command(agent, &[]);
        scene.path("run/workspace/seen").exists().then_some((scene, run, seconds))
    });
    assert_fields(&run.completed("finished"), json!({"final_checkpoint": 0}));
    let limit = if seconds < 60 { format!("{seconds}s") } else { format!("{}m", seconds / 60) };
    assert_says(&verdict(&scene, 1).to_string(), &[&format!("time limit of {limit}"), r#""valid":false"#]);
    assert_eq!(scene.read("run/workspace/left"), "0\n");
}

#[test]
fn a_seed_without_a_verdict_stops_the_trial_before_the_agent_starts() {
    let scene = Scene::new();
    scene.write("task/evaluator.py", "import a_missing_package\n");
    let summary = scene.run_script(json!([done()]), &[]).ended("scorer_failed", 5);
    assert_fields(&summary, json!({"actual_turns": null, "usage": null, "session_id": null, "best_score": null}));
    assert_says(summary["error"].as_str().unwrap(), &["a_missing_package", "environment.pip"]);
}
