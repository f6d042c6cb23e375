//! Many tasks, the table, the exit code, and where the findings go.

use std::fs;

use serde_json::json;

use crate::support::{Running, Scene, assert_says};

/// Moves `task/` below `tasks/`, and puts a copy of it back.
fn keep_as(scene: &Scene, name: &str) {
    for file in ["task.yaml", "evaluator.py", "seed.txt"] {
        scene.write(&format!("tasks/{name}/{file}"), &scene.read(&format!("task/{file}")));
    }
}

#[test]
fn a_task_that_cannot_be_audited_has_its_own_row_and_stops_no_other() {
    let scene = Scene::new();
    keep_as(&scene, "unbounded");
    scene.write("task/evaluator.py", "def evaluate(path):\n    return {'combined_score': 1}\n");
    keep_as(&scene, "constant");
    scene.write("task/evaluator.py", "import nothing_of_this_name\ndef evaluate(path):\n    pass\n");
    keep_as(&scene, "broken");
    for (name, keys) in [
        ("seedless", json!({"solution": null})),
        ("granted", json!({"environment": {"network": "bridge"}})),
        ("faulty", json!({"colour": "red"})),
    ] {
        scene.task(keys);
        keep_as(&scene, name);
    }
    let finished = scene.call(&["audit", "tasks", "--out", "found"]);
    let words = finished.exited(1).stdout.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    assert_says(
        &words,
        &["constant clean 1 0", "broken not_audited", "unbounded flawed 1 0", "tasks/faulty not_audited"],
    );
    assert_says(
        &words,
        &["6 tasks: 1 clean, 1 flawed, 4 not_audited", "sandbox score tasks/unbounded found/unbounded/huge_"],
    );
    assert_says(&words, &["has no seed", "--grant network", "nothing_of_this_name", "does not bound"]);
    assert_says(&finished.stderr, &["[6/6]"]);
    scene.call(&["audit", "tasks/broken"]).exited(5);
    scene.call(&["audit", "tasks/seedless", "tasks/nowhere"]).exited(2);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn findings_are_never_written_into_the_task() {
    let scene = Scene::new();
    assert_says(&scene.call(&["audit", "task", "--out", "task/found"]).exited(2).stderr, &["lies in the task"]);
    let mut command = scene.sandbox(&["audit", ".", "--json"]);
    command.current_dir(scene.path("task")).env("TMPDIR", scene.path("home"));
    let audit = Running::start(command).finish().exited(1).json();
    assert_eq!(fs::read_to_string(audit[0]["findings"][0]["solution"].as_str().unwrap()).unwrap(), "1048576\n");
    assert_eq!(fs::read_dir(scene.path("task")).unwrap().count(), 3);
}
