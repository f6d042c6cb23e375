//! The commands around `run`.

use serde_json::{Value, json};

use crate::support::{BASE_IMAGE, Running, Scene, assert_fields, assert_says, containers_of, docker, repository};

#[test]
fn score_exits_1_for_an_invalid_solution_and_5_for_a_broken_scorer() {
    let scene = Scene::new();
    scene.write("good one", "2.5");
    scene.write("bad one", "words");
    let good = scene.call(&["score", "task", "good one", "--json"]);
    assert_fields(&good.exited(0).json(), json!({"combined_score": 2.5, "valid": true}));
    assert_eq!(containers_of(good.pid), Vec::<String>::new());
    assert_says(&scene.call(&["score", "task", "bad one"]).exited(1).stdout, &["score none, invalid", "ValueError"]);
    scene.write("task/evaluator.py", "def evaluate(:\n");
    assert_says(&scene.call(&["score", "task"]).exited(5).stderr, &["SyntaxError"]);
}

#[test]
fn the_example_that_needs_no_package_scores_its_seed() {
    let task = repository("examples/radar-codes/task.yaml");
    let score = Scene::new().call(&["score", task.to_str().unwrap(), "--base-image", BASE_IMAGE, "--json"]);
    assert!(score.exited(0).json()["combined_score"].as_f64().unwrap() > 0.0);
}

#[test]
fn show_follows_a_trial_and_clean_spares_it() {
    let scene = Scene::new();
    let mut run = scene.start_command("touch began; until [ -e go ]; do sleep 0.05; done; echo 3 > solution.txt", &[]);
    run.until("the agent", || scene.path("run/workspace/began").exists());
    assert_says(&scene.call(&["show", "run"]).exited(0).stdout, &["running", "final score: none"]);

    // A dry run, because other tests count on their orphans.
    let cleaned = scene.call(&["clean", "--dry-run", "--json"]).exited(0).json();
    assert_fields(&cleaned, json!({"dry_run": true, "freed": []}));
    let container = containers_of(run.pid()).remove(0);
    let name = docker(&["inspect", "--format", "{{.Name}}", &container]);
    assert!(!cleaned["containers"].to_string().contains(name.trim().trim_start_matches('/')), "{cleaned}");

    scene.write("run/workspace/go", "");
    let summary = run.finish().completed("finished");
    std::fs::rename(scene.path("run"), scene.path("moved")).unwrap();
    let shown = scene.call(&["show", "moved", "--json"]).exited(0).json();
    for key in ["status", "final_score", "final_sha256", "task_hash", "flags", "ended_at", "wall_seconds"] {
        assert_eq!(shown[key], summary[key], "{key}");
    }
}

#[test]
fn doctor_warns_of_no_login_and_fails_without_an_engine() {
    let scene = Scene::new();
    let check = |findings: &Value, name: &str| {
        findings["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap().clone()
    };
    let findings = scene.call(&["doctor", "--json"]).exited(0).json();
    assert_eq!(check(&findings, "engine")["level"], "ok");
    assert_says(&check(&findings, "claude-code login").to_string(), &["warning", "claude setup-token"]);

    let mut command = scene.sandbox(&["doctor", "--json"]);
    command.env("DOCKER_HOST", format!("unix://{}", scene.path("none.sock").display()));
    let findings = Running::start(command).finish().exited(3).json();
    assert_says(&check(&findings, "engine").to_string(), &[r#""level":"error""#, "none.sock"]);
}
