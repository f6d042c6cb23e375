//! Which number is the score, when a scorer has no `combined_score`.

use serde_json::json;

use super::*;

/// Returns an OpenEvolve task whose evaluator returns `result` for the solution's number `n`. The seed is 1.
fn returning(result: &str) -> Scene {
    let evaluator = format!("def evaluate(path):\n    n = float(open(path).read())\n    return {result}\n");
    scene_of(&[("config.yaml", "max_iterations: 1\n"), ("evaluator.py", &evaluator)])
}

#[test]
fn a_key_named_score_wins_over_a_large_error() {
    let scene = returning("{'score': 1 / (1 + abs(n - 3)), 'squared_error': (n - 3) ** 2}");
    let line = "for n in 3 1000; do echo $n > solution.txt; ./run_eval.sh; done";
    let summary = scene.run_command(line, &["--base-image", BASE_IMAGE]).completed("finished");
    assert_eq!((&summary["final_score"], scene.read("run/best.txt")), (&json!(1.0), "3\n".into()));
}

#[test]
fn the_seeds_lone_number_counts_whatever_a_solution_brings_about() {
    let scene = returning("[{'error': 1000}, {'gain': 5}, {'loss': 99}, {'gain': 6, 'score': 99}][int(n)]");
    for (number, code, expected) in [("0", 1, Value::Null), ("2", 1, Value::Null), ("3", 0, json!(6.0))] {
        scene.write("try.txt", number);
        assert_eq!(printed(&score(&scene, &["try.txt"]), code)["combined_score"], expected, "{number}");
    }
}

#[test]
fn several_numbers_are_refused_until_the_metric_is_named() {
    let scene = returning("{'gain': n, 'loss': 4}");
    scene.write("try.txt", "2");
    let refusal = score(&scene, &["try.txt"]);
    crate::support::assert_says(&refusal.exited(5).stderr, &["gain, loss", "scorer.metric=mean"]);
    assert_eq!(printed(&score(&scene, &["try.txt", "--set", "scorer.metric=mean"]), 0)["combined_score"], 3.0);
}

#[test]
fn a_command_scorer_follows_the_same_rules() {
    let scene = Scene::new();
    scene.write("task/score.sh", "#!/bin/sh\necho '{\"score\": 2, \"loss\": 4}'\n");
    for (metric, expected) in [(Value::Null, 2.0), (json!("mean"), 3.0)] {
        scene.task(json!({"scorer": {"python": null, "command": "./score.sh", "metric": metric}}));
        assert_eq!(scene.call(&["score", "task", "--json"]).exited(0).json()["combined_score"], expected);
    }
}

#[test]
fn a_run_that_the_mean_scored_is_sent_to_a_regrade() {
    let scene = returning("{'score': n, 'loss': 4}");
    scene.run_command("true", &["--base-image", BASE_IMAGE]).completed("finished");
    // This is how the mean was stored.
    for name in ["events.jsonl", "run_summary.json", "checkpoints/0000/verdict.json", "confirmation/verdict.json"] {
        let name = format!("run/{name}");
        let old = scene.read(&name).replace(r#""loss":"#, r#""combined_score":2.5,"loss":"#);
        scene.write(&name, &old);
    }
    let verified = scene.call(&["verify", "run"]);
    assert_ne!(verified.code, Some(0));
    crate::support::assert_says(&(verified.stdout + &verified.stderr), &["mean of its metrics", "--regrade"]);

    let task = scene.json("run/run_summary.json")["task"].as_str().unwrap().to_owned();
    std::fs::create_dir_all(scene.path(&format!("board/{task}/old"))).unwrap();
    std::fs::rename(scene.path("run"), scene.path(&format!("board/{task}/old/1"))).unwrap();
    scene.write("entry.txt", "2\n");
    let entered = scene.call(&["score", "task", "entry.txt", "--out", "board", "--entrant", "new"]);
    entered.exited(2);
    crate::support::assert_says(&entered.stderr, &["mean of its metrics", "--regrade"]);
}
