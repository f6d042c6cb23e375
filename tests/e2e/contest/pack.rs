use std::fs;

use serde_json::json;

use super::{contest, enter};
use crate::support::{BASE_IMAGE, Scene, assert_says};
use crate::verify::contents;

#[test]
fn a_copy_holds_nothing_private_and_is_the_same_task_in_public() {
    let scene = contest();
    scene.write("task/task.yaml", &format!("# The key is swordfish.\n{}", scene.read("task/task.yaml")));
    let packed = scene.call(&["pack", "task", "--out", "copy", "--json"]).exited(0).json();
    let files = json!(["task.yaml", "evaluator.py", "seed.txt"]);
    assert_eq!(packed, json!({"files": files, "left_out": ["private/key"], "scores_alike": true, "notes": []}));
    assert!(["swordfish", "1000"].iter().all(|secret| !contents(&scene, "copy").contains(secret)));
    assert_says(&scene.call(&["pack", "task", "--out", "copy"]).exited(2).stderr, &["not empty"]);
    assert_says(&scene.call(&["pack", "task", "--out", "task/copy"]).exited(2).stderr, &["within the task"]);

    scene.write("mine.txt", "7 3");
    let score = |arguments: &[&str]| {
        scene.call(&[&["score", "--json"], arguments].concat()).exited(0).json()["combined_score"].take()
    };
    assert_eq!([score(&["copy", "mine.txt", "--public"]), score(&["task", "mine.txt"])], [7.0, 3000.0]);
    assert_eq!(enter(&scene, "task", &[("a/task.txt", "7 3")]).exited(0).json()["entries"][0]["score"], 7.0);
    assert_eq!(enter(&scene, "copy", &[]).exited(0).json()["counts"], json!({"unchanged": 1}));
    scene.call(&["verify", "board", "--task", "copy"]).exited(0);

    scene.write("task/private/key", "2000");
    assert_eq!(enter(&scene, "task", &[]).exited(0).json()["counts"], json!({"unchanged": 1}));
    fs::remove_dir_all(scene.path("task/private")).unwrap();
    assert_eq!(score(&["task", "mine.txt", "--public"]), 7.0);
    assert_says(&scene.call(&["score", "task", "mine.txt"]).exited(2).stderr, &["has no `private`"]);
}

#[test]
fn a_private_file_stays_private_when_another_is_absent() {
    let scene = contest();
    scene.task(json!({"scorer": {"private": ["absent", "private"]}}));
    let scored = scene.call(&["score", "task", "--public", "--json"]);
    assert_eq!(scored.exited(0).json()["combined_score"], 1.0);
    assert_says(&scored.stderr, &["has no `absent`"]);
}

#[test]
fn a_hidden_evaluator_is_left_out_and_named() {
    let scene = contest();
    scene.write("task/about.md", "Write two numbers.");
    scene.write("task/.env", "KEY=swordfish");
    scene.task(json!({"description": null, "description_file": "about.md", "scorer": {"hidden": true}}));
    let packed = scene.call(&["pack", "task", "--out", "copy", "--json"]);
    assert_eq!(packed.exited(0).json()["files"], json!(["task.yaml", "seed.txt"]));
    assert_says(&packed.stderr, &["The evaluator, evaluator.py, is hidden"]);
    assert_says(&scene.read("copy/task.yaml"), &["Write two numbers."]);
}

#[test]
fn another_tools_task_keeps_only_the_keys_that_are_read() {
    let card = format!(
        "name: other\nsystem_message: Grow.\n# swordfish\nmetadata: {{answer: swordfish}}\nevaluation: {{base_image: '{BASE_IMAGE}'}}\n"
    );
    let config = "llm: {api_key: swordfish}\nprompt: {system_message: Grow.}\nevaluator: {timeout: 7}\n";
    for (manifest, text) in [("card.yaml", &*card), ("config.yaml", config)] {
        let scene = Scene::new();
        scene.write(&format!("other/{manifest}"), text);
        scene.write("other/evaluator.py", &scene.read("task/evaluator.py"));
        scene.write("other/initial_program.py", "1\n");
        let packed = scene.call(&["pack", "other", "--out", "copy", "--json"]).exited(0).json();
        assert_eq!(packed["scores_alike"], true, "{packed}");
        assert!(
            scene.read(&format!("copy/{manifest}")).contains("Grow.")
                && !contents(&scene, "copy").contains("swordfish")
        );
    }
}
