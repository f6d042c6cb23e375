//! Several verifiers on the same records.

use serde_json::json;

use super::{assert_found, edit, submit, verify};
use crate::support::{Running, Scene, assert_says};

#[test]
fn verifiers_score_each_record_once_between_them_and_each_checks_every_file() {
    let scene = Scene::new();
    for (entrant, solution) in [("a", "2"), ("b", "3")] {
        submit(&scene, entrant, solution, &[]).exited(0);
    }
    let both = [(); 2].map(|()| Running::start(scene.sandbox(&["verify", "board", "--json", "--share", "findings"])));
    let results = both.map(|one| one.finish().exited(0).json());
    for (place, score) in [2.0, 3.0].into_iter().enumerate() {
        let records = results.each_ref().map(|result| &result["records"][place]);
        assert_eq!(records.map(|record| record["new_score"].as_f64()), [Some(score); 2]);
        assert_eq!(records.iter().filter(|record| record["notes"].to_string().contains("another verifier")).count(), 1);
    }

    edit(&scene, "board/task/b/1/checkpoints/0001/solution.txt", "3", "4");
    assert_found(&verify(&scene, &["board", "--share", "findings"], 1)[1], "fails", "checkpoint 1");
    assert_eq!(verify(&scene, &["board", "--share", "findings", "--shard", "1/2"], 0).len(), 1);
    assert_says(&scene.call(&["verify", "board", "--share", "board/.findings"]).exited(2).stderr, &["lies in board"]);
}

#[test]
fn a_shard_that_holds_one_task_does_not_take_it_for_another() {
    let scene = Scene::new();
    for name in ["first", "second"] {
        scene.task(json!({"name": name, "description": name}));
        submit(&scene, "a", "2", &[]).exited(0);
    }
    let shard = ["board", "--task", "task", "--shard", "1/2"];
    assert_found(&verify(&scene, &shard, 2)[0], "unchecked", "no --task is its task");
    assert_eq!(verify(&scene, &[&shard[..], &["--regrade", "--out", "new"]].concat(), 0)[0]["outcome"], "left_out");
}
