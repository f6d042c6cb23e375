//! `--patience` and `--target`.

use serde_json::json;

use super::{CLIS, scoring};
use crate::support::{Scene, assert_fields, assert_says, bash};

fn then_sleep(numbers: &str) -> String {
    format!("{}; sleep 999", scoring(numbers))
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn patience_counts_the_versions_since_the_last_new_best_in_either_direction() {
    for (direction, numbers, best) in [("maximize", "0 4 2 x 3 9", 4.0), ("minimize", "2 0.5 3 x 4 0.1", 0.5)] {
        let scene = Scene::new();
        scene.task(json!({"scorer": {"direction": direction}}));
        let line = format!("for n in {numbers}; do echo $n > try; ./run_eval.sh try; done; sleep 999");
        let summary = scene.run_command(&line, &["--patience", "3"]).completed("no_progress");
        assert_fields(&summary, json!({"final_score": best, "checkpoints_scored": 5, "patience": 3}));
    }
}

#[test]
fn on_a_noisy_task_only_a_gain_beyond_the_noise_renews_the_patience() {
    let scene = Scene::new();
    // Only the seed's score varies, so each later version is surely a new best.
    let evaluator = "import random\ndef evaluate(path):\n    n = float(open(path).read())\n    \
                     return {'combined_score': n + random.random() * (n == 1)}\n";
    scene.write("task/evaluator.py", evaluator);
    let summary = scene.run_command(&then_sleep("100 100.001 100.002"), &["--patience", "2"]).completed("no_progress");
    assert_fields(&summary, json!({"checkpoints_scored": 3, "final_score": 100.002}));
    assert_eq!(scene.events("noise_measured")[0]["scores"].as_array().unwrap().len(), 8);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_target_stops_each_cli() {
    for cli in CLIS {
        let scene = Scene::new();
        let steps = json!([bash(&scoring("3")), bash(&then_sleep("5"))]);
        let summary = scene.run_script(steps, &["--agent", cli, "--target", "5"]).completed("target_reached");
        assert_fields(&summary, json!({"final_score": 5.0, "target": 5.0}));
        scene.call(&["verify", "run"]).exited(0);
    }
}

#[test]
fn a_target_that_falls_short_in_a_fresh_container_does_not_end_the_search() {
    let scene = Scene::new();
    let evaluator = "import os\ndef evaluate(path):\n    n = float(open(path).read())\n    \
                     return {'combined_score': 0.5 if n == -9 and os.path.isdir('/eval/private') else n}\n";
    scene.write("task/evaluator.py", evaluator);
    scene.write("task/private/cases", "1");
    scene.task(json!({"scorer": {"direction": "minimize", "private": ["private"]}}));
    let line = format!("{}; until [ -e go ]; do sleep 0.1; done; {}", scoring("-9"), then_sleep("-3"));
    let mut running = scene.start_command(&line, &["--target", "-2"]);
    running.until("a check", || !scene.events("target_checked").is_empty());
    scene.write("run/workspace/go", "");
    let run = running.finish();
    assert_fields(&run.completed("target_reached"), json!({"final_score": -3.0, "final_checkpoint": 2}));
    assert_says(&run.stderr, &["checkpoint 1 falls short of the target", "checkpoint 2 meets the target"]);
    scene.call(&["verify", "run"]).exited(0);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_target_counts_when_the_agent_has_already_left_and_on_a_timed_task() {
    for (timed, line) in [(false, "echo 6 > solution.txt".into()), (true, then_sleep("6"))] {
        let scene = Scene::new();
        scene.task(json!({"scorer": {"timed": timed}}));
        let summary = scene.run_command(&line, &["--target", "5"]).completed("target_reached");
        assert_fields(&summary, json!({"final_score": 6.0, "flags": []}));
        assert_eq!(summary["improvement"].is_object(), timed);
    }
}

#[test]
fn a_rule_that_cannot_apply_is_refused_before_a_run_is_made() {
    let scene = Scene::new();
    for (flags, words) in [
        (&["--target", "1"][..], "the seed of task already meets that, with 1"),
        (&["--target", "nan"], "give a number"),
        (&["--target", "5", "--no-confirm"], "only a confirmed score"),
        (&["--patience", "0"], "--patience"),
    ] {
        assert_says(&scene.run_command("true", flags).exited(2).stderr, &[words]);
        assert!(!scene.path("run").exists());
    }
}
