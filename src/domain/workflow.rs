//! How a task wants its agent to work: its tools, a plan first, and where it may write.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const PLAN_FILE: &str = "PLAN.md";
/// The bridge's own tools.
pub const RESERVED_TOOLS: [&str; 6] = ["evaluate", "history", "restore", "read_file", "write_file", "list_files"];

#[derive(Debug, Clone, Default, Serialize)]
pub struct Workflow {
    pub tools: Vec<TaskTool>,
    pub plan_first: bool,
    /// Globs from the workspace. With none, there is no scope.
    pub scope: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct TaskTool {
    #[serde(flatten)]
    pub spec: ToolSpec,
    /// `{name}` in a word stands for that argument.
    pub argv: Vec<String>,
    /// In the workspace, as the agent. Otherwise in `/eval`, as the scorer.
    pub as_agent: bool,
    pub timeout: Duration,
}

/// What a model is told of a tool.
#[derive(Debug, Clone, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// Of an object.
    pub schema: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Bridge {
    #[value(alias = "true")]
    On,
    Only,
}
