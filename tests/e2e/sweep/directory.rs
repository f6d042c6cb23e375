//! The directory is the state.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{assert_says, command, count_events, summary, sweep, write_sweep};
use crate::support::{Running, Scene};

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_same_command_does_only_what_is_missing_and_never_mixes_in_a_change() {
    let scene = Scene::new();
    write_sweep(&scene, json!({"repeats": 2}));
    assert_eq!(sweep(&scene, &["--only", "task/two/1"]).exited(0).json()["total"], 1);
    assert!(!scene.path("out/task/two/2").exists());
    let first = scene.read("out/task/two/1/events.jsonl");
    assert_eq!(sweep(&scene, &[]).exited(0).json()["completed"], 2);
    assert_eq!(scene.read("out/task/two/1/events.jsonl"), first);
    let second = summary(&scene, "task/two/2");
    assert_eq!(
        [&second["entrant"], &second["repeat"], &second["final_score"]],
        [&json!("two"), &json!(2), &json!(2.0)]
    );
    assert_eq!(scene.json("out/sweep.json")["tasks"]["task"]["seed"]["combined_score"], 1.0);

    assert_says(&sweep(&scene, &["--cpus", "1"]).exited(2).stderr, &["the agent `two`", "--redo '*/two'"]);
    // The second repeat is no longer planned, and would still be ranked.
    write_sweep(&scene, json!({"tasks": [{"path": "task", "failure_score": -1}]}));
    assert_says(&sweep(&scene, &["--redo", "task/two/1"]).exited(2).stderr, &["the task task", "--redo 'task'"]);
    assert_eq!(scene.read("out/task/two/1/events.jsonl"), first);
    sweep(&scene, &["--redo", "task"]).exited(0);
    assert_eq!(scene.read("out/.archive/task/two/1/1/events.jsonl"), first);
    assert_ne!(summary(&scene, "task/two/1")["task_hash"], second["task_hash"]);
    assert!(!scene.path("out/task/two/2").exists());
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_signal_interrupts_a_sweep_and_two_at_once_finish_each_trial_once() {
    let scene = Scene::new();
    let line = "[ -e began ] || [ ! -e /data/slow ] || { touch began; sleep 999; }; echo 2 > solution.txt";
    scene.write("data/slow", "");
    let task = json!({"path": "task", "environment": {"mounts": "../data:/data"}});
    write_sweep(
        &scene,
        json!({"tasks": [task], "agents": {"name": "two", "command": line}, "repeats": 4, "grant": "mounts"}),
    );
    let mut first = Running::start(command(&scene, &["--jobs", "1"]));
    first.until("the agent", || scene.path("out/task/two/1/workspace/began").exists());
    assert_says(&sweep(&scene, &["--redo", "task"]).exited(2).stderr, &["task/two/1 is running"]);
    kill(Pid::from_raw(first.pid() as i32), Signal::SIGINT).unwrap();
    assert_eq!(first.finish().exited(130).json()["pending"], 4);

    std::fs::remove_file(scene.path("data/slow")).unwrap();
    for worker in [(); 2].map(|()| Running::start(command(&scene, &["--jobs", "2"]))) {
        assert_eq!(worker.finish().exited(0).json()["completed"], 4);
    }
    let segments = [1, 2, 3, 4].map(|repeat| count_events(&scene, &format!("task/two/{repeat}"), "segment_started"));
    assert_eq!(segments, [2, 1, 1, 1]);
}

#[test]
fn a_broken_task_or_agent_is_counted_by_cause_and_stops_no_other() {
    let scene = Scene::new();
    scene.write("task/broken.py", "import no_such_judge\n");
    let tasks = json!(["task", {"path": "task", "name": "broken", "scorer": {"python": "broken.py"}}]);
    let agents = json!([{"name": "idle", "command": "true"}, {"name": "dead", "command": "false"}]);
    write_sweep(&scene, json!({"tasks": tasks, "agents": agents}));
    let status = sweep(&scene, &[]).exited(75).json();
    assert_eq!((&status["completed"], &status["failed"]), (&json!(1), &json!({"agent_failed": 1, "scorer_failed": 2})));
    assert_says(status["errors"]["scorer_failed"].as_str().unwrap(), &["no_such_judge"]);
    assert!(!scene.path("out/broken").exists());
}
