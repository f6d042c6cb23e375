//! Shards, exported images and allocations. `tests/cluster` has Slurm and Kubernetes themselves.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{assert_says, command, summary, sweep, write_sweep};
use crate::support::{Running, Scene};

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn shards_divide_the_trials_and_are_joined_with_what_is_missing_or_doubled_named() {
    let scene = Scene::new();
    let agents = [json!({"name": "a", "command": "echo 2 > solution.txt"}), json!({"name": "b", "command": "true"})];
    let shard = |out: &str, flags: &[&str]| {
        scene.call(&[&["sweep", "sweep.yaml", "--json", "--out", out, "--shard"], flags].concat()).exited(0).json()
    };
    let planned = |part: &str| -> Vec<Value> {
        shard("none", &[part, "--dry-run"])["trials"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["path"].clone())
            .collect()
    };
    write_sweep(&scene, json!({"agents": [agents[1], agents[0]], "repeats": 3}));
    assert_eq!([planned("1/2"), planned("2/2")].concat().len(), 6);
    assert_eq!(planned("1/2"), ["task/a/1", "task/b/2", "task/a/3"]);
    write_sweep(&scene, json!({"agents": agents}));
    assert_eq!(planned("1/2"), ["task/a/1"]);
    assert_says(&sweep(&scene, &["--shard", "0/2"]).exited(2).stderr, &["the first of four is 1/4"]);

    let board = |dirs: &[&str]| scene.call(&[&["leaderboard", "--json"], dirs].concat()).exited(0).json();
    let counts = |board: &Value| -> Vec<Value> {
        let entrants = board["entrants"].as_array().unwrap().iter();
        entrants.map(|entrant| json!([entrant["name"], entrant["completed"], entrant["not_ranked"]])).collect()
    };
    assert_eq!(shard("one", &["1/2"])["total"], 1);
    assert_eq!(scene.call(&["show", "one", "--json"]).json()["total"], 1);
    assert_eq!(counts(&board(&["one"])), [json!(["a", 1, {}]), json!(["b", 0, {"missing": 1}])]);
    let absent = "Shard 2/2 is in none of these directories, and has 1 missing trial: task/b/1.";
    assert_says(&board(&["one"])["notes"].to_string(), &[absent]);
    scene.call(&["report", "one"]).exited(0);
    assert_says(&scene.read("one/report.html"), &[absent]);

    shard("two", &["2/2"]);
    assert_eq!(counts(&board(&["one", "two"])), [json!(["a", 1, {}]), json!(["b", 1, {}])]);
    shard("again", &["1/2"]);
    let joined = board(&["again", "one", "two"]);
    assert_eq!(counts(&joined), [json!(["a", 1, {"doubled": 1}]), json!(["b", 1, {}])]);
    assert_eq!(joined["problems"][0]["path"], "again/task/a/1");
    scene.call(&["report", "again", "one", "two"]).exited(0);
    assert_says(&scene.read("again/report.html"), &["the same trial of the sweep as"]);
}

#[test]
fn a_worker_keeps_to_its_allocation_and_refuses_what_does_not_fit() {
    let scene = Scene::new();
    let line = "nproc > cores; cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes > bytes";
    write_sweep(&scene, json!({"agents": {"name": "a", "command": format!("{line}; true")}}));
    let in_job = |flags: &[&str]| {
        let mut command = command(&scene, flags);
        command.envs([("SLURM_JOB_ID", "7"), ("SLURM_CPUS_ON_NODE", "1"), ("SLURM_MEM_PER_NODE", "1000")]);
        Running::start(command).finish()
    };
    assert_says(&in_job(&["--memory", "600m", "--jobs", "2"]).exited(2).stderr, &["do not fit the allocation"]);
    assert_says(&in_job(&["--gpus", "1"]).exited(2).stderr, &["the allocation has 0"]);
    assert!(!scene.path("out").exists());
    in_job(&["--jobs", "2"]).exited(0);
    assert_eq!(scene.read("out/task/a/1/workspace/cores"), "1\n");
    assert_eq!(scene.read("out/task/a/1/workspace/bytes"), format!("{}\n", 450 << 20));
    assert_eq!(summary(&scene, "task/a/1")["memory_bytes"], Value::Null);
}

#[test]
fn nothing_is_submitted_that_cannot_work() {
    let scene = Scene::new();
    write_sweep(&scene, json!({}));
    let refusal = |flags: &[&str]| {
        let mut command = command(&scene, flags);
        command.env("PATH", scene.path("home")).env("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token");
        Running::start(command).finish().exited(2).stderr.clone()
    };
    assert_says(&refusal(&["--slurm", "2"]), &["cannot run sbatch"]);
    assert_says(&refusal(&["--slurm", "2", "--", "--array=1-9"]), &["--slurm sets the array"]);
    assert_says(&refusal(&["--", "--mem=1G"]), &["--slurm <N>"]);
    let stderr = refusal(&["--slurm", "2", "--", "--export=ALL,T=made-up-token"]);
    assert!(stderr.contains("$CLAUDE_CODE_OAUTH_TOKEN") && !stderr.contains("made-up-token"), "{stderr}");
    assert!(!scene.path("out").exists());

    fs::create_dir_all(scene.path("out/.images")).unwrap();
    scene.write("out/.images/of-an-earlier-task.json", "{}");
    assert_says(&refusal(&[]), &["not those of task as it is now", "sandbox build"]);
}

#[test]
fn a_worker_is_requeued_at_its_time_limit_only_while_that_is_of_use() {
    let scene = Scene::new();
    scene.write("bin/scontrol", &format!("#!/bin/sh\necho $* >> {}\n", scene.path("asked").display()));
    let warned = |restarts: &str, sign: &str| {
        let mut command = command(&scene, &["--slurm", "1", "--slurm-worker"]);
        command.envs([("SLURM_ARRAY_JOB_ID", "7"), ("SLURM_ARRAY_TASK_ID", "1"), ("SLURM_RESTART_COUNT", restarts)]);
        command.env("PATH", scene.path("bin"));
        let mut worker = Running::start(command);
        worker.until(sign, || scene.path(sign).exists());
        kill(Pid::from_raw(worker.pid() as i32), Signal::SIGUSR1).unwrap();
        worker.finish()
    };
    write_sweep(&scene, json!({"agents": {"name": "a", "command": "touch began; sleep 600"}}));
    warned("5", "out/task/a/1/workspace/began").exited(130);
    assert_eq!(scene.read("asked"), "requeue 7_1\n");

    fs::remove_dir_all(scene.path("out")).unwrap();
    scene.write("task/evaluator.py", "import time\ntime.sleep(600)\n");
    assert_says(&warned("2", "out/sweep.json").exited(2).stderr, &["not requeued again"]);
    assert_eq!(scene.read("asked"), "requeue 7_1\n");
}
