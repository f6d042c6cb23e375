//! `sandbox schema`.

use super::terminal::Terminal;
use crate::{sweep, task, tune};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to describe
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    /// task.yaml
    Task,
    /// sweep.yaml
    Sweep,
    /// tune.yaml
    Tune,
}

pub fn execute(arguments: &Arguments, terminal: &Terminal) -> u8 {
    let schema = match arguments.file {
        File::Task => task::schema(),
        File::Sweep => sweep::schema(task::schema().as_value()).try_into().unwrap_or_default(),
        File::Tune => tune::schema(task::schema().as_value()).try_into().unwrap_or_default(),
    };
    terminal.result(&schema, || text(&schema));
    0
}

pub fn text(schema: &schemars::Schema) -> String {
    serde_json::to_string_pretty(schema).unwrap_or_default() + "\n"
}
