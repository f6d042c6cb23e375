//! How a task wants its agent to work: its tools, a plan first, and where it may write.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const PLAN_FILE: &str = "PLAN.md";
/// The names of the bridge's own tools, which a task's tool cannot take.
pub const RESERVED_TOOLS: [&str; 6] = ["evaluate", "history", "restore", "read_file", "write_file", "list_files"];

#[derive(Debug, Clone, Default, Serialize)]
pub struct Workflow {
    pub tools: Vec<TaskTool>,
    pub plan_first: bool,
    /// The globs, from the workspace, of what the agent may change. An empty list allows everything.
    pub scope: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct TaskTool {
    #[serde(flatten)]
    pub spec: ToolSpec,
    /// The command. `{name}` in a word stands for the argument of that name.
    pub argv: Vec<String>,
    /// Whether the tool runs in the workspace, as the agent. Otherwise it runs in `/eval`, as the scorer.
    pub as_agent: bool,
    pub timeout: Duration,
}

/// The description of a tool that a model receives.
#[derive(Debug, Clone, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON Schema of the tool's arguments, which form an object.
    pub schema: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Bridge {
    #[value(alias = "true")]
    On,
    Only,
}
