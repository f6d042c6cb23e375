//! `sandbox schema`, which prints the JSON Schema of a configuration file.

use super::terminal::Terminal;
use crate::{sweep, task, tune};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to describe
    file: FileKind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FileKind {
    /// task.yaml
    Task,
    /// sweep.yaml
    Sweep,
    /// tune.yaml
    Tune,
}

pub fn execute(arguments: &Arguments, terminal: &Terminal) -> u8 {
    let schema = match arguments.file {
        FileKind::Task => task::schema(),
        FileKind::Sweep => sweep::schema(task::schema().as_value()).try_into().unwrap_or_default(),
        FileKind::Tune => tune::schema(task::schema().as_value()).try_into().unwrap_or_default(),
    };
    terminal.result(&schema, || text(&schema));
    0
}

/// Returns `schema` as the text of a JSON file.
pub fn text(schema: &schemars::Schema) -> String {
    serde_json::to_string_pretty(schema).unwrap_or_default() + "\n"
}
