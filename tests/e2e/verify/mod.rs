//! `sandbox score --out`, and `sandbox verify`.

mod names;
mod regrade;
mod sharing;
mod strangers;
mod submissions;
mod tampering;

use std::process::Command;

use serde_json::Value;

use crate::support::{Finished, Running, Scene};

fn submission(scene: &Scene, file: &str, entrant: &str, flags: &[&str]) -> Command {
    scene.sandbox(&[&["score", "task", file, "--out", "board", "--entrant", entrant, "--json"], flags].concat())
}

fn submit(scene: &Scene, entrant: &str, solution: &str, flags: &[&str]) -> Finished {
    scene.write("entry.txt", solution);
    Running::start(submission(scene, "entry.txt", entrant, flags)).finish()
}

/// Runs `verify`, and returns its finding on each record.
#[track_caller]
fn verify(scene: &Scene, arguments: &[&str], code: i32) -> Vec<Value> {
    let result = scene.call(&[&["verify", "--json"], arguments].concat()).exited(code).json();
    result["records"].as_array().unwrap().clone()
}

#[track_caller]
fn assert_found(record: &Value, outcome: &str, phrase: &str) {
    assert_eq!(record["outcome"], outcome, "{record}");
    assert!(record["reasons"].to_string().contains(phrase), "no `{phrase}` in {record}");
}

fn copy(scene: &Scene, from: &str, to: &str) {
    std::fs::create_dir_all(scene.path(to).parent().unwrap()).unwrap();
    assert!(Command::new("cp").arg("-a").arg(scene.path(from)).arg(scene.path(to)).status().unwrap().success());
}

#[track_caller]
fn edit(scene: &Scene, name: &str, old: &str, new: &str) {
    let text = scene.read(name);
    assert!(text.contains(old), "no `{old}` in {name}:\n{text}");
    scene.write(name, &text.replace(old, new));
}

/// Returns the path and the text of every file below a folder.
pub fn contents(scene: &Scene, folder: &str) -> String {
    let entries = walkdir::WalkDir::new(scene.path(folder)).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| format!("{:?}\n{}", file.path(), std::fs::read_to_string(file.path()).unwrap())).collect()
}
