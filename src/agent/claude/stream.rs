//! Parses Claude Code's `stream-json` output.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agent::{ReportedEnd, StreamEvent};
use crate::domain::{Step, text};

/// The model name on messages that the CLI writes itself, such as errors.
const SYNTHETIC: &str = "<synthetic>";
const NO_SHELL: &str = "No suitable shell found";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: String,
    subtype: String,
    session_id: Option<String>,
    claude_code_version: Option<String>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    is_error: bool,
    result: Option<String>,
    errors: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message<'a> {
    id: String,
    model: String,
    #[serde(borrow)]
    content: Vec<Block<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block<'a> {
    #[serde(rename = "type")]
    kind: String,
    text: String,
    thinking: String,
    id: String,
    name: String,
    input: Value,
    tool_use_id: String,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    is_error: Option<bool>,
}

pub fn read(line: &[u8]) -> Vec<StreamEvent> {
    let Ok(line) = serde_json::from_slice::<Line>(line) else { return Vec::new() };
    let message: Message = line.message.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
    match (line.kind.as_str(), line.subtype.as_str()) {
        ("system", "init") => {
            Vec::from_iter(line.session_id.map(|id| StreamEvent::Session { id, cli_version: line.claude_code_version }))
        }
        ("assistant", _) if message.model != SYNTHETIC => {
            let steps = message.content.into_iter().filter_map(model_step).map(StreamEvent::Step);
            std::iter::once(StreamEvent::Response(message.id)).chain(steps).collect()
        }
        ("user", _) => {
            message.content.into_iter().filter(|block| block.kind == "tool_result").flat_map(tool_result).collect()
        }
        ("result", "error_max_turns") => vec![StreamEvent::ReportedEnd(ReportedEnd::TurnsSpent)],
        // A failed request also ends in `success`, with `is_error`.
        ("result", "success") if !line.is_error => vec![StreamEvent::ReportedEnd(ReportedEnd::Finished)],
        ("result", subtype) => {
            let reason = line.result.or(line.errors.into_iter().next());
            vec![StreamEvent::ReportedEnd(ReportedEnd::Failed(text::one_line(
                reason.as_deref().unwrap_or(subtype),
                500,
            )))]
        }
        _ => Vec::new(),
    }
}

fn model_step(block: Block) -> Option<Step> {
    match block.kind.as_str() {
        "text" => Some(Step::Text { text: block.text }),
        "thinking" if !block.thinking.is_empty() => Some(Step::Thinking { text: block.thinking }),
        "tool_use" => Some(Step::ToolCall { id: block.id, name: block.name, input: block.input }),
        _ => None,
    }
}

/// Converts a tool's result, whose content is a string or a list of blocks.
fn tool_result(block: Block) -> Vec<StreamEvent> {
    let raw = block.content.map_or("", RawValue::get);
    let text = serde_json::from_str(raw).unwrap_or_else(|_| {
        let parts = serde_json::from_str::<Vec<Block>>(raw).unwrap_or_default().into_iter();
        let texts = parts.map(|part| if part.kind == "text" { part.text } else { format!("[{}]", part.kind) });
        texts.collect::<Vec<_>>().join("\n")
    });
    let is_error = block.is_error == Some(true);
    // A command's own failure begins with its exit code, so no command can print this.
    let lacks_shell = is_error && text.trim_start_matches("<tool_use_error>").starts_with(NO_SHELL);
    let no_shell = lacks_shell.then(|| StreamEvent::NoShell(text::one_line(&text, 300)));
    no_shell
        .into_iter()
        .chain([StreamEvent::Step(Step::ToolResult { id: block.tool_use_id, text, is_error })])
        .collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn events(name: &str) -> Vec<StreamEvent> {
        let path = format!("{}/tests/streams/claude-{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
        std::fs::read_to_string(path).unwrap().lines().flat_map(|line| read(line.as_bytes())).collect()
    }

    fn outcome(name: &str) -> Option<ReportedEnd> {
        events(name)
            .into_iter()
            .find_map(|event| if let StreamEvent::ReportedEnd(outcome) = event { Some(outcome) } else { None })
    }

    #[test]
    fn a_healthy_stream_gives_its_session_responses_and_paired_tool_steps() {
        let events = events("healthy");
        assert!(matches!(&events[0], StreamEvent::Session { cli_version: Some(version), .. } if version == "2.1.358"));
        let (mut responses, mut calls, mut results) = (BTreeSet::new(), Vec::new(), Vec::new());
        for item in &events {
            match item {
                StreamEvent::Response(id) => drop(responses.insert(id)),
                StreamEvent::Step(Step::ToolCall { id, .. }) => calls.push(id),
                StreamEvent::Step(Step::ToolResult { id, text, .. }) if !text.is_empty() => results.push(id),
                _ => {}
            }
        }
        assert_eq!((responses.len(), calls.len()), (5, 5));
        assert_eq!(calls, results);
        assert_eq!(outcome("healthy"), Some(ReportedEnd::Finished));
    }

    #[test]
    fn a_spent_turn_budget_is_no_failure_and_a_failed_request_is_no_success() {
        assert_eq!(outcome("max-turns"), Some(ReportedEnd::TurnsSpent));
        for name in ["401-after-work", "usage-limit", "sigint", "truncated-after-work", "unknown-model", "529"] {
            assert!(matches!(outcome(name), Some(ReportedEnd::Failed(_))), "{name}");
        }
        assert_eq!(outcome("sigterm"), None);
    }

    #[test]
    fn the_clis_error_text_is_not_the_models_answer() {
        for name in ["not-logged-in", "usage-limit", "unknown-model"] {
            assert!(
                !events(name).iter().any(|event| matches!(event, StreamEvent::Step(_) | StreamEvent::Response(_))),
                "{name}"
            );
        }
    }

    #[test]
    fn a_result_in_blocks_keeps_its_payload() {
        let line = br#"{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t",
            "content":[{"type":"text","text":"seen"},{"type":"image","source":{}}]}]}}"#;
        let step = Step::ToolResult { id: "t".into(), text: "seen\n[image]".into(), is_error: false };
        assert_eq!(read(line), [StreamEvent::Step(step)]);
    }
}
