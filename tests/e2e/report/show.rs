use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{assert_says, sweep};
use crate::support::{Running, Scene, assert_fields};

const WAITS: &str = "touch here; until [ -e go ]; do sleep 0.1; done; echo 5 > solution.txt";

/// Calls `release` once `show --follow` has begun. Returns its stdout, and its stderr from then on.
fn follow(scene: &Scene, dir: &str, release: impl FnOnce()) -> (String, String) {
    let mut show =
        scene.sandbox(&["show", dir, "--follow"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut notes, mut later) = (BufReader::new(show.stderr.take().unwrap()), String::new());
    assert!((&mut notes).lines().any(|line| line.unwrap().contains("Following")));
    release();
    notes.read_to_string(&mut later).unwrap();
    let output = show.wait_with_output().unwrap();
    assert!(output.status.success(), "{later}");
    (String::from_utf8(output.stdout).unwrap(), later)
}

#[test]
fn a_trial_is_followed_to_its_end() {
    let scene = Scene::new();
    let mut run = scene.start_command(WAITS, &[]);
    run.until("the agent", || scene.path("run/workspace/here").exists());
    let (result, notes) = follow(&scene, "run", || scene.write("run/workspace/go", ""));
    assert_says(&notes, &["checkpoint 1: 5", "confirmed checkpoint 1: 5"]);
    assert_says(&result, &["completed", "final score: 5"]);
    run.finish().exited(0);
    assert_says(&scene.call(&["show", "run", "--follow"]).exited(0).stdout, &["seed", "5  best", "final score: 5"]);
}

#[test]
fn following_ends_when_the_runner_dies() {
    let scene = Scene::new();
    let mut run = scene.start_command(WAITS, &[]);
    run.until("the agent", || scene.path("run/workspace/here").exists());
    assert_says(&follow(&scene, "run", || drop(run)).0, &["interrupted", "final score: none"]);
}

#[test]
fn a_sweep_is_followed_across_the_gaps_between_its_trials() {
    let scene = Scene::new();
    let mut command = sweep(&scene, json!([{"name": "slow", "command": WAITS}]));
    command.args(["--jobs", "1"]);
    let mut sweep = Running::start(command);
    let has_begun = |repeat: u32| scene.path(&format!("out/task/slow/{repeat}/workspace/here")).exists();
    sweep.until("the first trial", || has_begun(1));
    assert_says(&scene.call(&["show", "out"]).exited(0).stdout, &["0 of 2 trials completed, 1 running, 1 not started"]);
    let (result, notes) = follow(&scene, "out", || {
        for repeat in [1, 2] {
            sweep.until("a trial", || has_begun(repeat));
            scene.write(&format!("out/task/slow/{repeat}/workspace/go"), "");
        }
    });
    assert_says(&notes, &["task/slow/1: 5", "task/slow/2: 5"]);
    assert_says(&result, &["2 of 2 trials completed", "task  5 (2/2)"]);
    sweep.finish().exited(0);

    // A sweep that waits out a usage limit has no running trial, and is live all the same.
    let mut record = scene.json("out/sweep.json");
    record["gates"] = json!({"claude-code": "2999-01-01T00:00:00Z"});
    scene.write("out/sweep.json", &record.to_string());
    scene.write("out/.workers/one", r#"{"machine": "another", "lease": 3600}"#);
    let leave = || std::fs::remove_file(scene.path("out/.workers/one")).unwrap();
    assert_says(&follow(&scene, "out", leave).0, &["claude-code waits until"]);
    assert_eq!(scene.call(&["show", "out", "--json"]).exited(0).json()["live"], false);
}

#[test]
fn a_trial_with_nothing_valid_does_not_raise_a_mean_of_negative_scores() {
    let scene = Scene::new();
    // The seed scores -10. The agent's solution scores -4.
    let evaluator = "def evaluate(path):\n    return {'combined_score': -10 * float(open(path).read())}\n";
    scene.write("task/evaluator.py", evaluator);
    Running::start(sweep(&scene, json!([{"name": "half", "command": "echo 0.4 > solution.txt"}]))).finish().exited(0);
    // The second trial becomes one in which no version was confirmed, so its final score is the failure score of 0.
    let (log, summary) = ("out/task/half/2/events.jsonl", "out/task/half/2/run_summary.json");
    let mut events: Vec<Value> = scene.read(log).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut end = events.pop().unwrap();
    let flagged = json!({
        "time": end["time"], "agent_seconds": end["agent_seconds"],
        "event": "flagged", "flag": "nothing_valid", "detail": "",
    });
    end["final_score"] = json!(0.0);
    end["final_checkpoint"] = Value::Null;
    scene.write(log, &events.iter().chain([&flagged, &end]).map(|event| format!("{event}\n")).collect::<String>());
    scene.write(summary, &scene.call(&["show", "out/task/half/2", "--json"]).exited(0).stdout);

    assert_says(&scene.call(&["show", "out"]).exited(0).stdout, &["task  -7 ± 4.2 (2/2)*"]);
    let board = scene.call(&["leaderboard", "out", "--json"]).exited(0).json();
    assert_fields(&board["tasks"][0]["cells"][0], json!({"scores": [null, -4.0], "mean": -7.0}));
}
