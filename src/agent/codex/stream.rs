//! Parses the output of `codex exec --json`. What Codex calls a turn is the whole run.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::{ReportedEnd, StreamEvent};
use crate::domain::{Step, text};

const NO_CODE_MODE: &str = "Code Mode is unavailable";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    #[serde(rename = "type")]
    kind: String,
    thread_id: Option<String>,
    item: Item,
    error: ErrorBody,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    status: String,
    text: String,
    message: String,
    command: String,
    aggregated_output: String,
    exit_code: Option<i64>,
    changes: Vec<Change>,
    server: String,
    tool: String,
    arguments: Value,
    result: Option<Content>,
    error: Option<ErrorBody>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorBody {
    message: String,
}

#[derive(Deserialize)]
struct Change {
    path: String,
    kind: String,
}

#[derive(Deserialize)]
struct Content {
    content: Vec<Block>,
}

#[derive(Deserialize)]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
}

pub fn read(line: &[u8]) -> Vec<StreamEvent> {
    let Ok(Line { kind, thread_id, item, error }) = serde_json::from_slice(line) else { return Vec::new() };
    Vec::from_iter(match (kind.as_str(), item.kind.as_str()) {
        ("thread.started", _) => thread_id.map(|id| StreamEvent::Session { id, cli_version: None }),
        ("item.started", _) => tool_call(item).map(StreamEvent::Step),
        ("item.completed", "agent_message") => Some(StreamEvent::Step(Step::Text { text: item.text })),
        ("item.completed", "reasoning") => Some(StreamEvent::Step(Step::Thinking { text: item.text })),
        // Codex would go on, with no command working, and exit with 0.
        ("item.completed", "error") if item.message.starts_with(NO_CODE_MODE) => {
            Some(StreamEvent::NoShell(text::one_line(&item.message, 300)))
        }
        ("item.completed", _) => tool_result(item).map(StreamEvent::Step),
        ("turn.completed", _) => Some(StreamEvent::ReportedEnd(ReportedEnd::Finished)),
        ("turn.failed", _) => Some(StreamEvent::ReportedEnd(ReportedEnd::Failed(text::one_line(&error.message, 500)))),
        _ => None,
    })
}

fn tool_call(item: Item) -> Option<Step> {
    let (name, input) = match item.kind.as_str() {
        "command_execution" => ("exec_command".to_owned(), json!({"command": without_shell(item.command)})),
        "file_change" => {
            let path = item.changes.first().map(|change| &change.path);
            ("apply_patch".to_owned(), json!({"path": path, "changes": list_changes(&item.changes)}))
        }
        "mcp_tool_call" => {
            let arguments = if item.arguments.is_null() { json!({}) } else { item.arguments };
            (format!("mcp__{}__{}", item.server, item.tool), arguments)
        }
        _ => return None,
    };
    Some(Step::ToolCall { id: item.id, name, input })
}

fn tool_result(item: Item) -> Option<Step> {
    let text = match item.kind.as_str() {
        "command_execution" => match item.exit_code.filter(|code| *code != 0) {
            Some(code) => format!("Exit code {code}\n{}", item.aggregated_output),
            None => item.aggregated_output,
        },
        "file_change" => list_changes(&item.changes),
        "mcp_tool_call" => {
            let blocks = item.result.into_iter().flat_map(|result| result.content);
            let texts = blocks.map(|block| block.text.unwrap_or_else(|| format!("[{}]", block.kind)));
            texts.chain(item.error.map(|error| error.message)).collect::<Vec<_>>().join("\n")
        }
        _ => return None,
    };
    Some(Step::ToolResult { id: item.id, text, is_error: item.status != "completed" })
}

fn list_changes(changes: &[Change]) -> String {
    changes.iter().map(|change| format!("{} {}", change.kind, change.path)).collect::<Vec<_>>().join("\n")
}

/// Removes the `sh -c` that Codex wraps around a command, leaving the line as the model wrote it.
fn without_shell(command: String) -> String {
    match shlex::split(&command).as_deref() {
        Some([shell, flag, line]) if shell.ends_with("sh") && matches!(&**flag, "-c" | "-lc") => line.clone(),
        _ => command,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(name: &str) -> Vec<StreamEvent> {
        let path = format!("{}/tests/streams/codex-{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
        std::fs::read_to_string(path).unwrap().lines().flat_map(|line| read(line.as_bytes())).collect()
    }

    #[test]
    fn a_healthy_stream_gives_its_session_and_paired_tool_steps() {
        let events = events("healthy");
        assert!(matches!(
            events[..],
            [StreamEvent::Session { .. }, .., StreamEvent::ReportedEnd(ReportedEnd::Finished)]
        ));
        let steps =
            events.iter().filter_map(|event| if let StreamEvent::Step(step) = event { Some(step) } else { None });
        let expected = [
            "I should look at the solution first.",
            "Looking.",
            "exec_command: cat solution.py",
            "x = 1",
            "apply_patch: /workspace/solution.py",
            "update /workspace/solution.py",
            "exec_command: cat solution.py; exit 3",
            "Exit code 3 x = 2",
            "That is enough.",
            "Done.",
        ];
        assert_eq!(steps.map(|step| step.action(80)).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn an_error_is_no_step_and_no_success() {
        for name in ["401", "usage-limit", "unknown-model", "refresh-token-reused"] {
            assert!(
                matches!(
                    events(name)[..],
                    [StreamEvent::Session { .. }, StreamEvent::ReportedEnd(ReportedEnd::Failed(_))]
                ),
                "{name}"
            );
        }
        assert!(matches!(
            events("sigterm")[..],
            [StreamEvent::Session { .. }, StreamEvent::Step(Step::ToolCall { .. })]
        ));
        assert!(matches!(events("no-code-mode-host")[1], StreamEvent::NoShell(_)));
    }
}
