//! The commands that show stored runs: `report`, `view`, `show`, `list` and `diff`.

pub mod browser;
mod page;
mod paper;
mod runs;
mod show;
mod speed;
mod tab;
pub mod view;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Scene, assert_says};

fn sweep(scene: &Scene, agents: Value) -> Command {
    scene.write("sweep.yaml", &json!({"tasks": ["task"], "agents": agents, "repeats": 2}).to_string());
    scene.sandbox(&["sweep", "sweep.yaml", "--out", "out", "--retries", "0"])
}
