//! What is refused before anything starts, and the plan.

use serde_json::json;

use super::{assert_says, sweep, write_sweep};
use crate::support::Scene;

#[test]
fn a_wrong_file_gets_its_line_and_help_and_starts_nothing() {
    let scene = Scene::new();
    let agent = "agents:\n  - {name: a, command: 'true'}\n";
    for (text, phrases) in [
        (format!("tasks: [task]\n{agent}repeat: 3"), &["sweep.yaml:4", "did you mean `repeats`"][..]),
        (format!("tasks: [task]\n{agent}repeats: 0"), &["sweep.yaml:4", "1 to 10000"]),
        (format!("tasks: [task]\n{agent}  - name: b\n    modle: opus"), &["sweep.yaml:5", "did you mean `model`"]),
        (format!("tasks: [task]\n{agent}timeout: soon"), &["sweep.yaml:4", "timeout"]),
        (format!("tasks: [task]\n{agent}  - {{name: b, command: x, model: opus}}"), &["`b`", "--model cannot apply"]),
        (format!("tasks: [task]\n{agent}  - {{name: b}}"), &["`b`", "claude setup-token"]),
        (format!("tasks: [task]\n{agent}  - {{name: A, command: x}}"), &["two agents"]),
        (format!("tasks: [task, ./task]\n{agent}"), &["two tasks"]),
        (format!("tasks: [nothing/*]\n{agent}"), &["sweep.yaml:1", "matches no task"]),
        (format!("tasks: [{{path: task, scorer: {{timd: true}}}}]\n{agent}"), &["timed"]),
        (format!("tasks: [{{path: task, environment: {{network: bridge}}}}]\n{agent}"), &["--grant network"]),
        ("tasks: [task]".to_owned(), &["agents", "there are none"]),
    ] {
        scene.write("sweep.yaml", &text);
        assert_says(&sweep(&scene, &[]).exited(2).stderr, phrases);
        assert!(!scene.path("out").exists());
    }
    write_sweep(&scene, json!({}));
    assert_says(&sweep(&scene, &["--only", "tsak"]).exited(2).stderr, &["matches no trial"]);
    scene.write("out/notes", "mine");
    assert_says(&sweep(&scene, &[]).exited(2).stderr, &["neither empty nor a sweep"]);
}

#[test]
fn a_dry_run_lists_the_trials_with_the_agents_taking_turns() {
    let scene = Scene::new();
    for name in ["a b", "c", "c_slow"] {
        for file in ["task.yaml", "seed.txt", "evaluator.py"] {
            scene.write(&format!("tasks/{name}/{file}"), &scene.read(&format!("task/{file}")));
        }
    }
    scene.write("tasks/README.md", "No task.");
    let agents = json!([{"name": "x", "command": true}, {"name": "../y", "command": "true"}]);
    let tasks = json!({"path": "tasks/*", "exclude": "*_slow"});
    write_sweep(&scene, json!({"tasks": tasks, "agents": agents, "repeats": "2", "max_turns": 5}));
    let plan = sweep(&scene, &["--dry-run"]).exited(0).json();
    let paths: Vec<_> =
        plan["trials"].as_array().unwrap().iter().map(|trial| trial["path"].as_str().unwrap()).collect();
    assert_eq!(paths.join(" "), "a_b/x/1 a_b/_.._y/1 c/_.._y/1 c/x/1 a_b/_.._y/2 a_b/x/2 c/x/2 c/_.._y/2");
    assert!(!scene.path("out").exists());
}
