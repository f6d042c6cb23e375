//! A contest: `sandbox pack`, `score --public`, `score --entries` and `sandbox close`.

mod closing;
mod entries;
mod example;
mod noise;
mod pack;

use serde_json::{Value, json};

use crate::support::{Finished, Scene};

/// A solution holds two numbers. The first is its public score, and the second, times the key, its private one.
const EVALUATOR: &str = "import os, time
def evaluate(path):
    public, private, *pause = map(float, open(path).read().split())
    if not os.path.exists('/eval/private/key'):
        return {'combined_score': public, 'feedback': 'on public data'}
    time.sleep(sum(pause))
    return {'combined_score': private * float(open('/eval/private/key').read())}
";

/// Makes a scene whose task has private data. Its seed scores 1 on the public data, and 1000 on the private.
fn contest() -> Scene {
    let scene = Scene::new();
    scene.write("task/evaluator.py", EVALUATOR);
    scene.write("task/seed.txt", "1 1");
    scene.write("task/private/key", "1000");
    scene.task(json!({"scorer": {"private": ["private"]}}));
    scene
}

/// Writes these files below `entries/`, and submits that folder to the public board.
fn enter(scene: &Scene, tasks: &str, files: &[(&str, &str)]) -> Finished {
    files.iter().for_each(|(name, text)| scene.write(&format!("entries/{name}"), text));
    scene.call(&["score", tasks, "--entries", "entries", "--public", "--out", "board", "--json"])
}

#[track_caller]
fn ranking(scene: &Scene, arguments: &[&str]) -> Value {
    scene.call(&[&["leaderboard", "--json"], arguments].concat()).exited(0).json()
}

/// Returns these fields of each item of a list.
fn fields(list: &Value, pointers: &[&str]) -> Value {
    let of_item =
        |item: &Value| pointers.iter().map(|at| item.pointer(at).cloned().unwrap_or_default()).collect::<Value>();
    list.as_array().unwrap().iter().map(of_item).collect()
}
