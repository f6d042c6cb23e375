//! `sandbox init`, which writes a small task that runs as it is, or the task of a git repository.

mod repository;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::schema;
use super::terminal::{Terminal, plain};
use crate::domain::{Context, Error, Result};
use crate::task;

#[derive(clap::Args)]
pub struct Arguments {
    /// The task's folder, which is made if it is missing; with --bench, the repository
    dir: PathBuf,
    #[command(flatten)]
    commands: repository::Commands,
}

pub fn execute(Arguments { dir, commands }: &Arguments, terminal: &Terminal) -> Result<u8> {
    if let Some(bench) = &commands.bench {
        return repository::execute(dir, bench, commands, terminal);
    }
    let schema = schema::text(&task::schema());
    let files = [
        ("task.yaml", include_str!("init/task.yaml")),
        ("solution.py", include_str!("init/solution.py")),
        ("evaluator.py", include_str!("init/evaluator.py")),
        ("task.schema.json", &schema),
    ];
    let names = files.map(|(name, _)| name);
    refuse_taken(dir, &names)?;
    fs::create_dir_all(dir).or_usage(|| format!("cannot make the folder {}", dir.display()))?;
    for (name, text) in files {
        write_new(&dir.join(name), text)?;
    }
    let dir = dir.to_string_lossy();
    terminal.result(&json!({"path": dir, "files": names}), || {
        let word = shlex::try_quote(&dir).unwrap_or_default();
        plain(format!("Wrote {} in {dir}. Next:\n  sandbox score {word}\n  sandbox run {word}", names.join(", ")))
    });
    Ok(0)
}

/// Refuses a folder that holds one of `names`, or a manifest by its other name.
fn refuse_taken(dir: &Path, names: &[&str]) -> Result<()> {
    let taken: Vec<_> =
        names.iter().copied().chain(["task.yml"]).filter(|name| dir.join(name).symlink_metadata().is_ok()).collect();
    if taken.is_empty() {
        return Ok(());
    }
    Err(Error::usage(format!("{} already holds {}", dir.display(), taken.join(", ")))
        .with_mend("remove that, or name another folder; nothing was written"))
}

fn write_new(path: &Path, text: &str) -> Result<()> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.or_usage(|| format!("cannot write {}", path.display()))
}
