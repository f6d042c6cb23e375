//! Writes a scripted turn as a message, streamed or whole.

use serde_json::{Value, json};

use crate::protocol::{RequestFacts, ScriptStep, new_id, sse};

/// One content block: as it opens, its deltas, and as it ends.
struct Block {
    opening: Value,
    deltas: Vec<Value>,
    whole: Value,
}

pub fn turn(step: &ScriptStep, request: &RequestFacts) -> String {
    let blocks = blocks(step);
    let stop_reason =
        step.stop_reason.as_deref().unwrap_or(if step.tools.is_empty() { "end_turn" } else { "tool_use" });
    let mut usage = json!({"input_tokens": 100, "output_tokens": 20, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0});
    for (name, count) in &step.usage {
        usage[name] = count.clone();
    }
    let mut message = json!({
        "id": new_id("msg_"), "type": "message", "role": "assistant",
        "model": step.model.as_ref().unwrap_or(&request.model),
        "content": [], "stop_reason": null, "stop_sequence": null, "usage": usage,
    });
    if !request.streamed {
        message["content"] = blocks.into_iter().map(|block| block.whole).collect();
        message["stop_reason"] = stop_reason.into();
        return match &step.stream_error {
            Some(error) => json!({"type": "error", "error": error}).to_string(),
            None if step.truncate => "{".into(),
            None => message.to_string(),
        };
    }

    let output_tokens = std::mem::replace(&mut message["usage"]["output_tokens"], 0.into());
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, block) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block.opening}));
        events.extend(
            block.deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    if let Some(error) = &step.stream_error {
        events.push(json!({"type": "error", "error": error}));
    } else if !step.truncate {
        let delta = json!({"stop_reason": stop_reason, "stop_sequence": null});
        events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": output_tokens}}));
        events.push(json!({"type": "message_stop"}));
    }
    sse::write(&events)
}

fn blocks(step: &ScriptStep) -> Vec<Block> {
    const SIGNATURE: &str = "c2NyaXB0ZWQ=";
    let thinking = step.thinking.iter().map(|thinking| Block {
        opening: json!({"type": "thinking", "thinking": "", "signature": ""}),
        deltas: vec![
            json!({"type": "thinking_delta", "thinking": thinking}),
            json!({"type": "signature_delta", "signature": SIGNATURE}),
        ],
        whole: json!({"type": "thinking", "thinking": thinking, "signature": SIGNATURE}),
    });
    let text = step.text.iter().map(|text| Block {
        opening: json!({"type": "text", "text": ""}),
        deltas: vec![json!({"type": "text_delta", "text": text})],
        whole: json!({"type": "text", "text": text}),
    });
    let tools = step.tools.iter().map(|tool| {
        let id = new_id("toolu_");
        Block {
            opening: json!({"type": "tool_use", "id": id, "name": tool.name, "input": {}}),
            deltas: vec![json!({"type": "input_json_delta", "partial_json": tool.input.to_string()})],
            whole: json!({"type": "tool_use", "id": id, "name": tool.name, "input": tool.input}),
        }
    });
    thinking.chain(text).chain(tools).collect()
}
