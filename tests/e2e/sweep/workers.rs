//! Several workers on one directory.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{assert_says, command, count_events, summary, sweep, write_sweep};
use crate::endings::limits::{FAR_RESET, spent};
use crate::endings::upstream::{TOKEN, Upstream};
use crate::support::{Running, Scene, fetch_cli};

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_frozen_worker_is_replaced_and_spoils_nothing_when_it_wakes() {
    let scene = Scene::new();
    // The first agent never stops writing a better solution. The second finds its notes.
    let line = "[ -e notes ] || { echo 3 > notes; touch began; while :; do [ -e /data/go ] && echo 9 > solution.txt; \
        date +%N >> scribbles; sleep 0.05; done; }; cp notes solution.txt; rm -f scribbles";
    scene.write("data/keep", "");
    scene.task(json!({"environment": {"mounts": "../data:/data"}}));
    write_sweep(&scene, json!({"agents": {"name": "a", "command": line}, "grant": "mounts"}));
    let mut frozen = Running::start(command(&scene, &["--lease", "2s"]));
    frozen.until("the agent", || scene.path("out/task/a/1/workspace/began").exists());
    let signal = |signal| kill(Pid::from_raw(frozen.pid() as i32), signal).unwrap();
    signal(Signal::SIGSTOP);
    assert_eq!(sweep(&scene, &[]).exited(0).json()["completed"], 1);
    let log = scene.read("out/task/a/1/events.jsonl");

    scene.write("data/go", "");
    signal(Signal::SIGCONT);
    assert_eq!(frozen.finish().exited(0).json()["completed"], 1);
    assert_eq!(scene.read("out/task/a/1/events.jsonl"), log);
    assert_eq!(["resumed", "ended"].map(|kind| count_events(&scene, "task/a/1", kind)), [1, 1]);
    assert_eq!(scene.read("out/task/a/1/workspace/solution.txt"), "3\n");
    assert!(!scene.path("out/task/a/1/workspace/scribbles").exists() && !scene.path("out/task/a/1").is_symlink());
    assert_eq!(summary(&scene, "task/a/1")["final_score"], 3.0);
    assert_eq!(summary(&scene, "task/a/1")["run_dir"], json!(scene.path("out/task/a/1").canonicalize().unwrap()));
    let verified = scene.call(&["verify", "out", "--grant", "mounts", "--json"]);
    assert_eq!(verified.exited(0).json()["counts"], json!({"holds": 1}));
}

#[test]
fn a_usage_limit_that_one_worker_met_holds_the_others_back() {
    let (scene, upstream) = (Scene::new(), Upstream::playing(json!([spent(FAR_RESET)])));
    fetch_cli();
    let agents = json!([{"name": "model", "upstream": upstream.url}, {"name": "idle", "command": "true"}]);
    write_sweep(&scene, json!({"agents": agents, "repeats": 2}));
    let worker = |flags: &[&str]| {
        let mut command = command(&scene, flags);
        command.env("CLAUDE_CODE_OAUTH_TOKEN", TOKEN);
        Running::start(command)
    };
    worker(&["--only", "task/model/1", "--no-wait"]).finish().exited(75);
    let mut second = worker(&[]);
    second.until("the other agent", || (1..=2).all(|at| count_events(&scene, &format!("task/idle/{at}"), "ended") > 0));
    kill(Pid::from_raw(second.pid() as i32), Signal::SIGINT).unwrap();
    assert_says(&second.finish().exited(130).stderr, &["claude-code has met a usage limit"]);
    assert_eq!(upstream.requests().len(), 1);
}

#[test]
fn more_workers_give_a_failing_agent_no_more_chances() {
    let scene = Scene::new();
    let line = "touch began; until [ -e go ]; do sleep 0.05; done; exit 3";
    write_sweep(&scene, json!({"agents": {"name": "a", "command": line}}));
    let mut both = [(); 2].map(|()| Running::start(command(&scene, &[])));
    let workers = || scene.path("out/.workers").read_dir().into_iter().flatten().flatten();
    let have_joined = || workers().filter(|entry| entry.path().is_file()).count() == 2;
    both[0].until("both", || have_joined() && scene.path("out/task/a/1/workspace/began").exists());
    scene.write("out/task/a/1/workspace/go", "");
    assert_eq!(both.map(|one| one.finish().exited(75).json()["failed"]["agent_failed"].clone()), [1, 1]);
    assert_eq!(count_events(&scene, "task/a/1", "segment_started"), 1);
    sweep(&scene, &[]).exited(75);
    assert_eq!(count_events(&scene, "task/a/1", "segment_started"), 2);
}
