//! Parses Cursor's `stream-json` output.

use serde_json::Value;

use crate::agent::{ReportedEnd, StreamEvent};
use crate::domain::{Step, Usage, text};

/// The keys under which a tool's result holds the text that the model reads.
const PAYLOAD_KEYS: [&str; 8] = ["stdout", "stderr", "content", "text", "message", "errorMessage", "error", "reason"];

pub fn read(line: &[u8]) -> Vec<StreamEvent> {
    let Ok(line) = serde_json::from_slice::<Value>(line) else { return Vec::new() };
    let field = |key: &str| line[key].as_str().unwrap_or_default();
    let response = || match field("model_call_id") {
        "" => StreamEvent::UnnamedResponse,
        id => StreamEvent::Response(id.to_owned()),
    };
    match (field("type"), field("subtype")) {
        ("system", "init") if !field("session_id").is_empty() => {
            vec![StreamEvent::Session { id: field("session_id").to_owned(), cli_version: None }]
        }
        ("thinking", "delta") => vec![response(), StreamEvent::Thought(field("text").to_owned())],
        ("assistant", _) => vec![response(), StreamEvent::Step(Step::Text { text: payload(&line["message"]) })],
        ("tool_call", "started") => {
            let (name, input) = call(&line);
            vec![response(), StreamEvent::Step(Step::ToolCall { id: field("call_id").to_owned(), name, input })]
        }
        ("tool_call", "completed") => {
            let (text, is_error) = result(&tool(&line).1["result"]);
            vec![StreamEvent::Step(Step::ToolResult { id: field("call_id").to_owned(), text, is_error })]
        }
        ("result", subtype) => {
            let outcome = match (subtype, field("result")) {
                ("success", _) if line["is_error"] != true => ReportedEnd::Finished,
                (reason, "") | (_, reason) => ReportedEnd::Failed(text::one_line(reason, 500)),
            };
            usage(&line["usage"])
                .map(StreamEvent::Usage)
                .into_iter()
                .chain([StreamEvent::ReportedEnd(outcome)])
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Returns a tool call's kind, such as `shell` for `shellToolCall`, and its body.
fn tool(line: &Value) -> (&str, &Value) {
    let mut kinds = line["tool_call"].as_object().into_iter().flatten();
    let known = kinds.find_map(|(key, body)| Some((key.strip_suffix("ToolCall")?, body)));
    known.unwrap_or(("function", &line["tool_call"]["function"]))
}

/// Returns a tool call's name and input.
fn call(line: &Value) -> (String, Value) {
    let (kind, body) = tool(line);
    let arguments = &body["args"];
    match (kind, body["name"].as_str(), arguments["providerIdentifier"].as_str().zip(arguments["toolName"].as_str())) {
        ("function", Some(name), _) => {
            let parsed = body["arguments"].as_str().and_then(|text| serde_json::from_str(text).ok());
            (name.to_owned(), parsed.unwrap_or_else(|| body["arguments"].clone()))
        }
        ("mcp", _, Some((server, name))) => (format!("mcp__{server}__{name}"), arguments["args"].clone()),
        _ => (kind.to_owned(), arguments.clone()),
    }
}

/// Returns a result's text, and whether it is an error. The result lies under one key that says how the call went.
fn result(result: &Value) -> (String, bool) {
    let Some(fields) = result.as_object() else { return (payload(result), false) };
    match fields.get("success") {
        Some(body) => (payload(body), body["isError"] == true),
        None => (payload(fields.values().find(|body| body.is_object()).unwrap_or(result)), true),
    }
}

/// Collects the text in a value of any shape.
fn payload(value: &Value) -> String {
    let parts: Vec<_> = match value {
        Value::Null => Vec::new(),
        Value::String(text) => return text.clone(),
        Value::Array(blocks) => blocks.iter().collect(),
        _ if PAYLOAD_KEYS.iter().all(|key| value[key].is_null()) => return value.to_string(),
        _ => PAYLOAD_KEYS.iter().map(|key| &value[key]).collect(),
    };
    parts.into_iter().map(payload).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn usage(usage: &Value) -> Option<Usage> {
    Some(Usage {
        input_tokens: usage["inputTokens"].as_u64()?,
        output_tokens: usage["outputTokens"].as_u64()?,
        cache_creation_input_tokens: usage["cacheWriteTokens"].as_u64().unwrap_or(0),
        cache_read_input_tokens: usage["cacheReadTokens"].as_u64().unwrap_or(0),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_result_keeps_its_payload_in_every_shape() {
        for (shape, text, is_error) in [
            (json!({"success": {"exitCode": 0, "stdout": "out", "stderr": "err"}}), "out\nerr", false),
            (json!({"success": {"content": [{"text": {"text": "a"}}, {"text": "b"}]}}), "a\nb", false),
            (json!({"success": {"linesCreated": 3}}), r#"{"linesCreated":3}"#, false),
            (json!({"success": {"content": "no", "isError": true}}), "no", true),
            (json!({"isBackground": false, "failure": {"stdout": "", "stderr": "bad"}}), "bad", true),
            (json!("plain"), "plain", false),
        ] {
            assert_eq!(result(&shape), (text.to_owned(), is_error), "{shape}");
        }
    }

    #[test]
    fn bookkeeping_and_noise_say_nothing() {
        for line in [r#"{"type":"user"}"#, r#"{"type":"interaction_query"}"#, "[1]", "null", "Warning: slow", ""] {
            assert_eq!(read(line.as_bytes()), [], "{line}");
        }
    }
}
