//! Small tasks in the formats of other tools.

mod autoresearch;
mod coral;
mod downloads;
mod evolve;
mod galapagos;
mod metric;
mod needs;
mod shinka;

use std::fs;

use serde_json::Value;

use crate::support::{BASE_IMAGE, Finished, Scene};

/// Returns the usual scene with no `task.yaml`, and with `files` in `task/`.
fn scene_of(files: &[(&str, &str)]) -> Scene {
    let scene = Scene::new();
    fs::remove_file(scene.path("task/task.yaml")).unwrap();
    fs::rename(scene.path("task/seed.txt"), scene.path("task/initial_program.txt")).unwrap();
    for (name, text) in files {
        scene.write(&format!("task/{name}"), text);
    }
    scene
}

fn score(scene: &Scene, flags: &[&str]) -> Finished {
    scene.call(&[&["score", "task", "--json", "--base-image", BASE_IMAGE], flags].concat())
}

#[track_caller]
fn printed(finished: &Finished, code: i32) -> Value {
    finished.exited(code);
    serde_json::from_str(&finished.stdout).unwrap()
}

#[track_caller]
fn assert_refused(finished: &Finished, code: i32, words: &str) {
    finished.exited(code);
    assert!(finished.stderr.contains(words), "{}", finished.stderr);
}
