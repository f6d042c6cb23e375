//! `sandbox report` and `sandbox show`.

mod browser;
mod page;
mod show;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::Scene;

fn sweep(scene: &Scene, agents: Value) -> Command {
    scene.write("sweep.yaml", &json!({"tasks": ["task"], "agents": agents, "repeats": 2}).to_string());
    scene.sandbox(&["sweep", "sweep.yaml", "--out", "out", "--retries", "0"])
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}
