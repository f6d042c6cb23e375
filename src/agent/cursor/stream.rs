//! Cursor's `stream-json` output.

use serde_json::Value;

use crate::agent::{Outcome, StreamEvent};
use crate::domain::{Step, Usage, text};

/// Where a tool's result keeps what the model reads.
const PAYLOAD_KEYS: [&str; 8] = ["stdout", "stderr", "content", "text", "message", "errorMessage", "error", "reason"];

pub fn read(line: &[u8]) -> Vec<StreamEvent> {
    let Ok(line) = serde_json::from_slice::<Value>(line) else { return Vec::new() };
    let word = |key: &str| line[key].as_str().unwrap_or_default();
    let response = || match word("model_call_id") {
        "" => StreamEvent::UnnamedResponse,
        id => StreamEvent::Response(id.to_owned()),
    };
    match (word("type"), word("subtype")) {
        ("system", "init") if !word("session_id").is_empty() => {
            vec![StreamEvent::Session { id: word("session_id").to_owned(), cli_version: None }]
        }
        ("thinking", "delta") => vec![response(), StreamEvent::Thought(word("text").to_owned())],
        ("assistant", _) => vec![response(), StreamEvent::Step(Step::Text { text: payload(&line["message"]) })],
        ("tool_call", "started") => {
            let (name, input) = call(&line);
            vec![response(), StreamEvent::Step(Step::ToolCall { id: word("call_id").to_owned(), name, input })]
        }
        ("tool_call", "completed") => {
            let (text, is_error) = result(&tool(&line).1["result"]);
            vec![StreamEvent::Step(Step::ToolResult { id: word("call_id").to_owned(), text, is_error })]
        }
        ("result", subtype) => {
            let outcome = match (subtype, word("result")) {
                ("success", _) if line["is_error"] != true => Outcome::Finished,
                (words, "") | (_, words) => Outcome::Failed(text::one_line(words, 500)),
            };
            usage(&line["usage"]).map(StreamEvent::Usage).into_iter().chain([StreamEvent::Outcome(outcome)]).collect()
        }
        _ => Vec::new(),
    }
}

/// The kind, such as `shell` for `shellToolCall`, and what lies under it.
fn tool(line: &Value) -> (&str, &Value) {
    let mut kinds = line["tool_call"].as_object().into_iter().flatten();
    let known = kinds.find_map(|(key, body)| Some((key.strip_suffix("ToolCall")?, body)));
    known.unwrap_or(("function", &line["tool_call"]["function"]))
}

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

/// A result lies under one key that says how the call went. The flag is true for an error.
fn result(result: &Value) -> (String, bool) {
    let Some(fields) = result.as_object() else { return (payload(result), false) };
    match fields.get("success") {
        Some(body) => (payload(body), body["isError"] == true),
        None => (payload(fields.values().find(|body| body.is_object()).unwrap_or(result)), true),
    }
}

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
