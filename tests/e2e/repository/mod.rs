//! Tasks whose solution is a git repository: from `init` to a branch.

mod apply;
mod init;
mod protection;
mod scoring;
mod versions;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::Scene;

/// Makes a scene whose `task/` is a repository. Its bench sleeps for as long as `delay` says, and its test wants
/// `answer` to be 42.
pub fn scene() -> Scene {
    let scene = Scene::new();
    shell(&scene, "rm task/*");
    scene.write("task/.gitignore", "*.o\n/out/\n");
    scene.write("task/delay", "0.3\n");
    scene.write("task/answer", "42\n");
    scene.write("task/bench.sh", "#!/bin/sh\nsleep $(cat delay)\n");
    scene.write("task/checks/unit/test.sh", "#!/bin/sh\ngrep 42 answer || { echo wrong answer; exit 3; }\n");
    shell(&scene, "cd task && git init -q -b main");
    commit(&scene);
    task(&scene, json!({}));
    scene
}

/// Writes the scene's `task.yaml`, with `changes` to its usual keys.
fn task(scene: &Scene, mut changes: Value) {
    let usual = json!({"python": null, "test": "checks/unit/test.sh", "bench": "./bench.sh"});
    for (key, value) in usual.as_object().unwrap() {
        changes["scorer"][key] = changes["scorer"].get(key).unwrap_or(value).clone();
    }
    for (key, value) in
        [("solution", Value::Null), ("repository", json!(".")), ("protected", json!(["checks/unit", "bench.sh"]))]
    {
        changes[key] = changes.get(key).cloned().unwrap_or(value);
    }
    scene.task(changes);
}

/// Runs a shell line in the scene, with none of the user's settings for git, and returns what it printed.
#[track_caller]
pub fn shell(scene: &Scene, line: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", line]).current_dir(scene.path("")).env("HOME", scene.path("home")).env_remove("XDG_CONFIG_HOME");
    for role in ["AUTHOR", "COMMITTER"] {
        shell.env(format!("GIT_{role}_NAME"), "a").env(format!("GIT_{role}_EMAIL"), "a@b.invalid");
    }
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Commits all in `task/` but the manifest.
pub fn commit(scene: &Scene) {
    shell(scene, "cd task && git add --all . ':!task.yaml' && git commit -q --allow-empty -m change");
}

/// Returns the verdicts that `run_eval.sh` printed to a command agent.
fn verdicts(scene: &Scene) -> Vec<Value> {
    scene.read("run/agent.log").lines().flat_map(serde_json::from_str::<Value>).filter(Value::is_object).collect()
}

fn feedback(verdict: &Value) -> &str {
    verdict["feedback"].as_str().unwrap()
}
