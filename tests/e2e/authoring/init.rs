//! `sandbox init` and `sandbox schema`.

use std::fs;

use crate::support::{BASE_IMAGE, Scene, repository};

#[test]
fn what_init_writes_runs_as_it_is_and_can_be_beaten() {
    let scene = Scene::new();
    scene.call(&["init", "new/my tâsk"]).exited(0);
    let grid = "echo 'def place(count): return [(i % 4 / 3, i // 4 / 2) for i in range(count)]' > solution.py";
    let summary =
        scene.call(&["run", "new/my tâsk", "--image", BASE_IMAGE, "--json", "--command", grid]).completed("finished");
    let is_near = |key: &str, score: f64| (summary[key].as_f64().unwrap() - score).abs() < 1e-9;
    assert!(is_near("baseline_score", 2_f64.sqrt() / 11.0) && is_near("final_score", 1.0 / 3.0), "{summary}");
}

#[test]
fn init_writes_nothing_where_one_name_is_taken() {
    let scene = Scene::new();
    scene.write("mine/evaluator.py", "mine");
    assert!(scene.call(&["init", "mine"]).exited(2).stderr.contains("already holds evaluator.py"));
    assert_eq!(scene.read("mine/evaluator.py"), "mine");
    assert_eq!(fs::read_dir(scene.path("mine")).unwrap().count(), 1);
}

#[test]
fn the_committed_schema_is_current_and_init_points_to_a_copy() {
    let scene = Scene::new();
    let schema = scene.call(&["schema", "task"]);
    assert_eq!(schema.exited(0).json()["additionalProperties"], false);
    let committed = fs::read_to_string(repository("docs/task.schema.json")).unwrap();
    assert!(committed == schema.stdout, "run: cargo run -- schema task > docs/task.schema.json");
    scene.call(&["init", "new"]).exited(0);
    assert!(scene.read("new/task.yaml").starts_with("# yaml-language-server: $schema=task.schema.json\n"));
    assert_eq!(scene.read("new/task.schema.json"), schema.stdout);
}
