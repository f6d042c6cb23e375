//! Writes a scripted turn as a streamed response. Claude Code's tools become Codex's, so one script drives both.

use serde_json::{Map, Value, json};

use crate::protocol::script::ToolUse;
use crate::protocol::{RequestFacts, ScriptStep, new_id, sse};

pub fn turn(step: &ScriptStep, request: &RequestFacts) -> String {
    let thinking = step.thinking.iter().map(
        |text| json!({"type": "reasoning", "id": new_id("rs_"), "summary": [{"type": "summary_text", "text": text}]}),
    );
    let text = step.text.iter().map(|text| {
        let content = json!([{"type": "output_text", "text": text}]);
        json!({"type": "message", "id": new_id("msg_"), "role": "assistant", "content": content})
    });
    let items = thinking.chain(text).chain(step.tools.iter().map(|tool| translated(tool, request.has_code_mode)));

    let mut response = json!({"id": new_id("resp_"), "model": step.model.as_ref().unwrap_or(&request.model)});
    let mut events = vec![json!({"type": "response.created", "response": response})];
    events.extend(items.map(|item| json!({"type": "response.output_item.done", "item": item})));
    if let Some(error) = &step.stream_error {
        response["error"] = error.clone();
        events.push(json!({"type": "response.failed", "response": response}));
    } else if !step.truncate {
        response["usage"] = usage(&step.usage);
        events.push(json!({"type": "response.completed", "response": response}));
    }
    sse::write(&events)
}

/// Converts a step's token counts to OpenAI's form. A script counts cached input apart from the rest, unless it gives
/// OpenAI's own details.
fn usage(written: &Map<String, Value>) -> Value {
    let count = |name: &str, default: u64| written.get(name).and_then(Value::as_u64).unwrap_or(default);
    let (read, stored) = (count("cache_read_input_tokens", 0), count("cache_creation_input_tokens", 0));
    let (input, output) =
        (count("input_tokens", 100).saturating_add(read).saturating_add(stored), count("output_tokens", 20));
    let details = json!({"cached_tokens": read, "cache_write_tokens": stored});
    json!({
        "input_tokens": input, "output_tokens": output, "total_tokens": input.saturating_add(output),
        "input_tokens_details": written.get("input_tokens_details").unwrap_or(&details),
    })
}

/// Converts a call of one of Claude Code's tools to the equivalent call in Codex.
fn translated(ToolUse { name, input }: &ToolUse, has_code_mode: bool) -> Value {
    let field = |name: &str| input[name].as_str().unwrap_or_default();
    let quoted = |name: &str| shlex::try_quote(field(name)).unwrap_or_default();
    let shell = |line: &str| shell(line, has_code_mode);
    match name.as_str() {
        "Bash" => shell(field("command")),
        "Read" => shell(&format!("cat -- {}", quoted("file_path"))),
        // A patch can only write whole lines.
        "Write" if field("content").ends_with('\n') && !field("content").contains('\r') => {
            let lines: String = field("content").lines().map(|line| format!("+{line}\n")).collect();
            let patch = format!("*** Begin Patch\n*** Add File: {}\n{lines}*** End Patch", field("file_path"));
            call("apply_patch", &patch.into())
        }
        "Write" => {
            let (path, content) = (quoted("file_path"), quoted("content"));
            shell(&format!("mkdir -p -- \"$(dirname -- {path})\" && printf %s {content} > {path}"))
        }
        _ => match name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
            Some((server, tool)) => {
                let mut call = call(tool, input);
                call["namespace"] = format!("mcp__{server}").into();
                call
            }
            None => call(name, input),
        },
    }
}

/// Returns a call that runs a shell line. It waits for the command's end or, outside code mode, for as long as Codex
/// allows.
fn shell(line: &str, has_code_mode: bool) -> Value {
    let arguments = json!({"cmd": line, "yield_time_ms": 30_000});
    if !has_code_mode {
        return call("exec_command", &arguments);
    }
    let program = format!(
        "// @exec: {{\"yield_time_ms\": 3600000}}
let result = await tools.exec_command({arguments});
text(result);
while (result.session_id) {{
  result = await tools.write_stdin({{session_id: result.session_id, yield_time_ms: 300000}});
  text(result);
}}"
    );
    call("exec", &program.into())
}

fn call(name: &str, input: &Value) -> Value {
    let id = new_id("call_");
    match input {
        Value::String(_) => json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input}),
        _ => json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()}),
    }
}
