//! The tools that a trial's bridge offers.

use serde_json::{Value, json};

use crate::domain::Task;
use crate::domain::workflow::{Bridge, ToolSpec};

pub fn catalogue(task: &Task, bridge: Bridge) -> Vec<ToolSpec> {
    let path =
        |what: &str| json!({"type": "string", "minLength": 1, "description": format!("{what}, from the workspace.")});
    let mut tools = vec![
        spec(
            "evaluate",
            &format!(
                "Records and scores the solution. Gives `combined_score` ({} is better), `valid` and `feedback`.",
                task.scorer.direction.comparative()
            ),
            json!({"path": path("Another version to score")}),
            &[],
        ),
        spec(
            "history",
            "Lists the newest checkpoints with their scores, and the best. Number 0 is the seed.",
            json!({}),
            &[],
        ),
        spec(
            "restore",
            "Replaces the solution with a checkpoint.",
            json!({"checkpoint": {"type": "integer", "minimum": 0}}),
            &["checkpoint"],
        ),
    ];
    // The CLI has no file tools of its own here.
    if bridge == Bridge::Only {
        let (file, line) = (path("The file"), json!({"type": "integer", "minimum": 1, "default": 1}));
        tools.extend([
            spec("read_file", "Reads a text file.", json!({"path": file, "from_line": line}), &["path"]),
            spec(
                "write_file",
                "Creates or replaces a file, with the folders above it.",
                json!({"path": file, "content": {"type": "string"}}),
                &["path", "content"],
            ),
            spec("list_files", "Lists a folder and all below it.", json!({"path": path("The folder")}), &[]),
        ]);
    }
    tools.into_iter().chain(task.workflow.tools.iter().map(|tool| tool.spec.clone())).collect()
}

fn spec(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let schema =
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    ToolSpec { name: name.into(), description: description.into(), schema }
}
