//! `sandbox pack` writes the entrants' copy of a task.

use std::path::PathBuf;

use super::terminal::{Terminal, WARN, plain, styled};
use crate::domain::{Result, text};
use crate::task;

#[derive(clap::Args)]
pub struct Arguments {
    /// A task's folder or manifest
    task: PathBuf,
    /// The copy's folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    reading: task::TaskOptions,
}

pub fn execute(arguments: &Arguments, terminal: &Terminal) -> Result<u8> {
    let packed = task::pack::pack(&arguments.reading.load(&arguments.task)?, &arguments.out)?;
    packed.notes.iter().for_each(|note| terminal.note(styled(WARN, note)));
    terminal.result(&packed, || {
        let left_out = if packed.left_out.is_empty() { "none".into() } else { text::some_names(&packed.left_out) };
        plain(format!(
            "Wrote {} to {}. Left out: {left_out}.",
            text::count(packed.files.len(), "file"),
            arguments.out.display()
        ))
    });
    Ok(0)
}
