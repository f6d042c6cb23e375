//! `--local`. No engine answers here.

use std::process::Command;

use serde_json::json;

use crate::support::{Running, Scene, assert_fields, assert_says, bash, done};

fn with_no_engine(scene: &Scene, mut command: Command) -> Running {
    command.env("DOCKER_HOST", format!("unix://{}", scene.path("none.sock").display()));
    command.env("ANTHROPIC_API_KEY", "sk-ant-api-made-up");
    Running::start(command)
}

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn the_real_cli_runs_on_the_host_with_the_same_records() {
    let scene = Scene::new();
    let line =
        "echo 5 > solution.txt; ./run_eval.sh > verdict; env > env; setsid sleep 999 >/dev/null 2>&1 & echo $! > pid";
    scene.write("script.json", &json!({"steps": [bash(line), done()]}).to_string());
    let run = with_no_engine(&scene, scene.run(&["--script", "script.json", "--local"])).finish();
    assert_says(&run.stderr, &["there is no container"]);
    let summary = run.completed("finished");
    assert_fields(&summary, json!({"final_score": 5.0, "actual_turns": 2, "task_image": null}));
    assert!(summary["flags"].as_array().unwrap().contains(&json!("local")));
    assert_eq!(scene.json("run/workspace/verdict")["combined_score"], 5.0);
    assert!(!scene.read("run/workspace/env").contains("sk-ant-api"));
    assert!(!is_alive(&scene.read("run/workspace/pid")));
}

#[test]
fn a_local_task_needs_a_grant_and_its_agent_ends_when_the_runner_is_killed() {
    let scene = Scene::new();
    scene.task(json!({"environment": {"local": true}}));
    assert_says(&scene.run_command("true", &[]).exited(2).stderr, &["--grant local"]);
    assert_says(&scene.run_command("true", &["--local", "--cpus", "1"]).exited(2).stderr, &["--cpus cannot apply"]);

    let line = "[ -e pid ] && exit; echo 4 > solution.txt; setsid sleep 999 & echo $! > p; mv p pid; wait";
    let mut run = with_no_engine(&scene, scene.run(&["--command", line, "--grant", "local"]));
    run.until("the agent", || scene.path("run/workspace/pid").exists());
    drop(run);
    let mut resumed = with_no_engine(&scene, scene.sandbox(&["resume", "run", "--grant", "local", "--json"]));
    resumed.until("the trial to end", || !scene.events("ended").is_empty());
    assert_eq!(resumed.finish().completed("finished")["final_score"], 4.0);
    crate::faults::eventually("the first agent to end", || !is_alive(&scene.read("run/workspace/pid")));
}
