//! The real Codex. Its endings are in `endings::table`.

mod contract;
pub mod login;
mod scripts;
mod sweep;

use serde_json::{Value, json};

use crate::support::Scene;

/// Returns a response for [`crate::endings::upstream::Upstream`] to send, which runs a shell line or else ends the
/// conversation.
pub fn response(line: Option<&str>) -> Value {
    let item = match line {
        Some(line) => {
            let arguments = json!({"cmd": line, "yield_time_ms": 30_000}).to_string();
            json!({"type": "function_call", "call_id": "call_1", "name": "exec_command", "arguments": arguments})
        }
        None => return says("Done."),
    };
    streamed(item)
}

pub fn says(text: &str) -> Value {
    streamed(json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}))
}

fn streamed(item: Value) -> Value {
    let usage = json!({"input_tokens": 100, "output_tokens": 20, "total_tokens": 120});
    json!({"status": 200, "events": [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}},
    ]})
}

/// Returns each recorded step as its turn and its kind.
fn steps(scene: &Scene) -> Vec<String> {
    let shown = |event: Value| format!("{} {}", event["turn"], event["step"]["kind"].as_str().unwrap());
    scene.events("step").into_iter().map(shown).collect()
}
