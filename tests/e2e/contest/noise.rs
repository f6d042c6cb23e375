use serde_json::json;

use super::{enter, fields};
use crate::support::{Scene, assert_says};

/// An evaluator that adds noise of the size that the solution's second number gives.
const NOISY: &str = "import random
def evaluate(path):
    mean, size = map(float, open(path).read().split())
    return {'combined_score': mean + size * random.uniform(-1, 1)}
";

fn noisy(repeats: u32) -> Scene {
    let scene = Scene::new();
    scene.write("task/evaluator.py", NOISY);
    scene.write("task/seed.txt", "1 0");
    scene.task(json!({"scorer": {"repeats": repeats}}));
    scene
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_same_bytes_get_no_second_draw_and_verify_names_the_key() {
    let scene = noisy(1);
    let scores =
        |files: &[(&str, &str)]| fields(&enter(&scene, "task", files).exited(0).json()["entries"], &["/score"]);
    let first = scores(&[("a/task.txt", "10 5"), ("b/task.txt", "10 5")]);
    assert_eq!(first[0], first[1]);
    assert_eq!(scores(&[("a/task.txt", "2 0"), ("b/task.txt", "2 0")]), json!([[2.0], [2.0]]));
    assert_eq!(scores(&[("a/task.txt", "10 5"), ("c/task.txt", "10 5")]), json!([first[0], [2.0], first[0]]));
    let single =
        scene.call(&["score", "task", "entries/a/task.txt", "--public", "--out", "board", "--entrant", "b", "--json"]);
    assert_eq!(single.exited(0).json()["final_score"], first[0][0]);
    assert_says(&scene.call(&["verify", "board"]).exited(1).stderr, &["does not repeat", "`scorer.repeats`"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn verify_allows_for_the_spread_that_it_measures_and_for_no_more() {
    let scene = noisy(3);
    enter(&scene, "task", &[("a/task.txt", "0 1")]).exited(0);
    let summary = scene.json("board/task/a/1/run_summary.json");
    assert_eq!(summary["spread"]["repeats"], 3);
    assert!((f64::EPSILON..1.2).contains(&summary["spread"]["deviation"].as_f64().unwrap()), "{summary}");
    assert_says(&scene.call(&["verify", "board"]).exited(0).stderr, &["the new score is the mean of"]);

    // The forged record agrees with itself, and claims a spread that would excuse its score.
    let files = walkdir::WalkDir::new(scene.path("board")).into_iter().flatten();
    for file in files.filter(|file| file.file_type().is_file()) {
        let text = std::fs::read_to_string(file.path()).unwrap().replace(&summary["final_score"].to_string(), "9.0");
        std::fs::write(file.path(), text.replace(&summary["spread"]["deviation"].to_string(), "50.0")).unwrap();
    }
    assert_says(&scene.call(&["verify", "board"]).exited(1).stderr, &["checkpoint 1 is recorded as 9, and is"]);
}
