//! The ways to call a Python scorer that has no `evaluate(path)`, because it was written for another tool.

use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Adapter {
    Coral(Box<CoralGrader>),
    /// The file runs as a program, and writes ShinkaEvolve's result files.
    Shinka,
}

#[derive(Debug, Clone, Serialize)]
pub struct CoralGrader {
    /// The name that the scorer's file is imported by. With `None`, it is loaded by its path.
    pub module: Option<String>,
    pub class: String,
    /// The folders, from the task's, that the module is looked for in.
    pub packages: Vec<String>,
    /// The task's files and folders that the grader finds in its private folder.
    pub private: Vec<String>,
    /// The arguments of the grader's `GraderConfig`.
    pub config: serde_json::Value,
}
