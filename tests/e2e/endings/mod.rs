//! The endings that the model, the vendor or a budget brings about, and who is billed.

pub mod billing;
mod compaction;
mod crashes;
pub mod limits;
mod network;
mod renewal;
mod retries;
mod scorer;
mod stalls;
mod table;
mod tls;
pub mod upstream;

use serde_json::{Value, json};

use crate::support::{Scene, bash};

/// A turn that leaves a solution with this score.
pub fn write(score: u32) -> Value {
    bash(&format!("echo {score} > solution.txt"))
}

pub fn error(status: u16, message: &str) -> Value {
    json!({"status": status, "body": {"type": "error", "error": {"type": "api_error", "message": message}}})
}

/// `step`, with more keys.
pub fn with(mut step: Value, more: Value) -> Value {
    step.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    step
}

pub fn diagnostics(scene: &Scene) -> Value {
    scene.json("run/diagnostics.json")
}

#[track_caller]
pub fn assert_says(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "{text} lacks {words:?}");
}
