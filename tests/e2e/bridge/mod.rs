//! The tool bridge, the plan gate and the scope.

mod plan;
mod tools;

use serde_json::{Value, json};

use crate::support::Scene;

/// A script's step that calls one of the bridge's tools.
pub fn call(name: &str, input: Value) -> Value {
    json!({"tools": [{"name": format!("mcp__sandbox__{name}"), "input": input}]})
}

/// What each tool call gave the model, and whether that was an error.
fn results(scene: &Scene) -> Vec<(String, bool)> {
    let steps = scene.events("step").into_iter().map(|event| event["step"].clone());
    let results = steps.filter(|step| step["kind"] == "tool_result");
    results.map(|step| (step["text"].as_str().unwrap().to_owned(), step["is_error"] == true)).collect()
}

#[track_caller]
fn assert_results(scene: &Scene, expected: &[(&str, bool)]) {
    let results = results(scene);
    assert_eq!(results.len(), expected.len(), "{results:#?}");
    for ((text, is_error), (words, should_be_error)) in results.iter().zip(expected) {
        assert!(text.contains(words) && is_error == should_be_error, "wanted {words:?}, got {text:?} ({is_error})");
    }
}
