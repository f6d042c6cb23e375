//! What the host did never becomes a result, and what the agent did never voids one.

use std::fs;

use serde_json::json;

use super::{halfway, release};
use crate::support::{Scene, assert_fields, assert_says};

#[test]
fn an_agent_that_asks_for_a_verdict_and_kills_itself_is_ranked() {
    for request in ["./run_eval.sh", "./run_eval.sh no-such-file"] {
        let summary = Scene::new().run_command(&format!("{request}; kill -9 $$"), &[]).completed("crashed");
        assert_eq!(summary["final_score"], 1.0, "{request}");
    }
}

#[test]
fn a_run_that_loses_a_record_under_it_does_not_complete() {
    for lost in ["checkpoints", "checkpoints/0001/verdict.json", "events.jsonl"] {
        let scene = Scene::new();
        let running = halfway(&scene, &[]);
        let path = scene.path(&format!("run/{lost}"));
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        release(&scene);
        let summary = running.finish().ended("environment_failed", 3);
        assert_says(summary["error"].as_str().unwrap(), &["while the trial ran", "start a new run"]);
    }
}

/// The evaluator never ends in the agent's container while the agent is busy there, as if it had no processor.
#[test]
fn a_version_that_times_out_beside_a_busy_agent_is_scored_again_without_it() {
    let scene = Scene::new();
    scene.task(json!({"scorer": {"timeout": "4s"}}));
    scene.write(
        "task/evaluator.py",
        "import os, time\ndef evaluate(path):\n    while os.path.exists('/tmp/busy'):\n        time.sleep(1)\n    \
         return {'combined_score': float(open(path).read())}\n",
    );
    let line = "touch /tmp/busy; for n in 1 2; do yes > /dev/null & done; echo 6 > six; ./run_eval.sh six > verdict";
    assert_eq!(scene.run_command(line, &[]).completed("finished")["final_score"], 6.0);
    assert_eq!(scene.json("run/workspace/verdict")["combined_score"], 6.0);
    assert_says(scene.events("scoring_repeated")[0]["reason"].as_str().unwrap(), &["the agent's processes"]);
}

#[test]
fn the_record_holds_the_limits_that_were_given() {
    let scene = Scene::new();
    scene.task(json!({"environment": {"cpus": 1000, "memory": "100t"}}));
    let line =
        "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes > /workspace/memory; nproc > /workspace/cores";
    let summary = scene.run_command(&format!("{line}; true"), &[]).completed("finished");
    let given = |name: &str| scene.read(&format!("run/workspace/{name}")).trim().parse::<f64>().unwrap();
    assert_fields(&summary, json!({"cpus": given("cores"), "flags": ["limit_lowered"]}));
    // The kernel rounds the limit down to whole pages.
    assert!((0.0..65536.0).contains(&(summary["memory_bytes"].as_f64().unwrap() - given("memory"))), "{summary}");
    scene.call(&["verify", "run", "--task", "task"]).exited(0);
}

#[test]
fn limits_that_the_machine_can_give_are_not_flagged() {
    let summary = Scene::new().run_command("true", &["--cpus", "1", "--memory", "256m"]).completed("finished");
    assert_fields(&summary, json!({"cpus": 1.0, "memory_bytes": 256 << 20, "flags": []}));
}

#[test]
fn running_out_of_memory_that_the_machine_lowered_is_no_result() {
    let scene = Scene::new();
    let command =
        scene.run(&["--command", "echo 2 > solution.txt; exec python3 -c 'b\"x\" * 2**30'", "--memory", "2g"]);
    let summary = crate::support::on_a_small_machine(&scene, command).ended("environment_failed", 3);
    assert_says(summary["error"].as_str().unwrap(), &["less than was asked for"]);
}
