//! `sandbox report` and `sandbox show`.

pub mod browser;
mod page;
mod show;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Scene, assert_says};

fn sweep(scene: &Scene, agents: Value) -> Command {
    scene.write("sweep.yaml", &json!({"tasks": ["task"], "agents": agents, "repeats": 2}).to_string());
    scene.sandbox(&["sweep", "sweep.yaml", "--out", "out", "--retries", "0"])
}
