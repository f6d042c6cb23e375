//! Tasks on which a lower score is better, that print their score, or whose score is a mean of repeats.

use serde_json::{Value, json};

use crate::support::{Scene, assert_fields, assert_says};

const WRITE_THREE: &str = "for n in 5 30 7; do echo $n > solution.txt; ./run_eval.sh; done";

/// Makes a task whose seed scores 10. A negative number is invalid.
fn minimizing(changes: Value) -> Scene {
    let scene = Scene::new();
    let evaluator =
        "def evaluate(path):\n    n = float(open(path).read())\n    return {'combined_score': n, 'valid': n >= 0}\n";
    scene.write("task/evaluator.py", evaluator);
    scene.write("task/seed.txt", "10\n");
    let mut task = json!({"reference_score": 2, "scorer": {"direction": "minimize"}});
    task.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    scene.task(task);
    scene
}

#[test]
fn the_lowest_score_wins_and_keeps_its_sign() {
    let scene = minimizing(json!({}));
    let run = scene.run_command(&format!("cp TASK.md prompt; {WRITE_THREE}"), &[]);
    let expected = json!({"baseline_score": 10.0, "best_score": 5.0, "final_score": 5.0, "direction": "minimize"});
    assert_fields(&run.completed("finished"), expected);
    assert_says(&scene.read("run/workspace/prompt"), &["lower is better"]);
    assert_says(&scene.call(&["show", "run"]).exited(0).stdout, &["lower is better"]);
    scene.call(&["verify", "run"]).exited(0);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_board_ranks_the_lowest_first_and_nothing_valid_last_with_no_score() {
    let scene = minimizing(json!({}));
    for (entrant, text, code) in [("low", "4", 0), ("high", "12", 0), ("none", "-1", 1)] {
        scene.write("entry.txt", text);
        scene.call(&["score", "task", "entry.txt", "--out", "board", "--entrant", entrant]).exited(code);
    }
    let nothing =
        json!({"status": "completed", "final_score": null, "failure_score": null, "flags": ["nothing_valid"]});
    assert_fields(&scene.json("board/task/none/1/run_summary.json"), nothing);
    let board = scene.call(&["leaderboard", "board", "--json"]).exited(0).json();
    let ranks = board["entrants"].as_array().unwrap().iter().map(|entrant| json!([entrant["name"], entrant["rank"]]));
    assert_eq!(ranks.collect::<Value>(), json!([["low", 1], ["high", 2], ["none", 3]]));
    assert_fields(&board["tasks"][0]["cells"][0], json!({"mean": 4.0, "normalised": 0.75}));
    scene.call(&["verify", "board"]).exited(0);
    scene.call(&["report", "board"]).exited(0);
    assert_says(&scene.read("board/report.html"), &["lower is better"]);
}

#[test]
fn a_sweep_counts_a_trial_with_no_final_score_as_done() {
    let scene = minimizing(json!({"solution": null, "solution_suffix": ".txt"}));
    let agent = |name: &str, score: i32| json!({"name": name, "command": format!("echo {score} > solution.txt")});
    let agents = [agent("works", 3), agent("fails", -1)];
    scene.write("sweep.yaml", &json!({"tasks": ["task"], "agents": agents}).to_string());
    assert_says(&scene.call(&["sweep", "sweep.yaml", "--out", "out"]).exited(0).stderr, &["nothing valid"]);
    assert_says(&scene.call(&["show", "out"]).exited(0).stdout, &["nothing valid (1/1)"]);
    let board = scene.call(&["leaderboard", "out", "--json"]).exited(0).json();
    assert_eq!([&board["entrants"][0]["name"], &board["entrants"][1]["completed"]], [&json!("works"), &json!(1)]);
}

#[test]
fn a_cascade_that_minimizes_goes_on_at_or_below_its_threshold() {
    let scene = minimizing(json!({}));
    let stages = "def evaluate_stage1(path): return {'combined_score': 10}\n\
                  def evaluate_stage2(path): return {'combined_score': 1}\n";
    scene.write("task/evaluator.py", stages);
    for (cascade, score) in [("true", 1.0), ("[10]", 1.0), ("[9]", 10.0)] {
        let verdict = scene.call(&["score", "task", "--json", "--set", &format!("scorer.cascade={cascade}")]);
        assert_eq!(verdict.exited(0).json()["combined_score"], score, "{cascade}");
    }
}

#[test]
fn a_printed_score_is_flagged_and_a_time_longer_than_its_process_is_invalid() {
    let scene = Scene::new();
    scene.write("task/seed.txt", "time: 0.009\n");
    let scorer = json!({"python": null, "command": "cat", "pattern": "time: ([0-9.]+)", "direction": "minimize"});
    scene.task(json!({"scorer": scorer}));
    let agent =
        "printf 'time: 9999\\ntime: 0.002\\n' > solution.txt; echo 'time: 9999' > long; ./run_eval.sh long > out; true";
    let summary = scene.run_command(agent, &[]).completed("finished");
    assert_fields(&summary, json!({"final_score": 0.002, "flags": ["self_reported"]}));
    assert_says(&scene.read("run/workspace/out"), &["\"valid\":false", "claims a time of 9999 s"]);
    assert_says(&scene.call(&["show", "run"]).exited(0).stdout, &["a number that the program printed"]);
}

#[test]
fn a_repeated_score_is_the_mean_of_its_scorings() {
    let scene = Scene::new();
    let evaluator = "import random\ndef evaluate(path):\n    draw = random.random()\n    \
                     return {'combined_score': draw, 'square': draw * draw}\n";
    scene.write("task/evaluator.py", evaluator);
    scene.task(json!({"scorer": {"repeats": 3}}));
    let verdict = scene.call(&["score", "task", "--json"]).exited(0).json();
    let [mean, square] = ["combined_score", "square"].map(|name| verdict["metrics"][name].as_f64().unwrap());
    assert!(verdict["combined_score"] == mean && square > mean * mean + 1e-12, "{verdict}");
}

#[test]
fn keys_that_cannot_apply_are_refused_by_name() {
    let scene = Scene::new();
    for (scorer, words) in [
        (json!({"direction": "lower"}), "minimize"),
        (json!({"repeats": 0}), "from 1 to 1000"),
        (json!({"pattern": "(.*)"}), "`python` scorer"),
        (json!({"python": null, "command": "cat", "pattern": "(("}), "regular expression"),
    ] {
        scene.task(json!({"scorer": scorer}));
        assert_says(&scene.call(&["score", "task"]).exited(2).stderr, &[words]);
    }
}

#[test]
fn a_timed_task_reports_its_gain_with_an_interval_or_says_that_there_is_none() {
    for (agent, ratio, words) in
        [(WRITE_THREE, 2.0, "2.00× faster (2.00 to 2.00)"), ("true", 1.0, "no significant gain")]
    {
        let scene = minimizing(json!({"scorer": {"direction": "minimize", "timed": true}}));
        let gain = json!({"ratio": ratio, "low": ratio, "high": ratio, "significant": ratio > 1.0});
        assert_eq!(scene.run_command(agent, &[]).completed("finished")["improvement"], gain);
        assert_says(&scene.call(&["show", "run"]).exited(0).stdout, &[words]);
    }
}
