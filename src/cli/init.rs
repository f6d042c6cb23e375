//! `sandbox init`, which writes a small task that runs as it is.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::schema;
use super::terminal::{Terminal, plain};
use crate::domain::{Context, Error, Result};
use crate::task;

#[derive(clap::Args)]
pub struct Arguments {
    /// The task's folder, which is made if it is missing
    dir: PathBuf,
}

pub fn execute(Arguments { dir }: &Arguments, terminal: &Terminal) -> Result<u8> {
    let schema = schema::text(&task::schema());
    let files = [
        ("task.yaml", include_str!("init/task.yaml")),
        ("solution.py", include_str!("init/solution.py")),
        ("evaluator.py", include_str!("init/evaluator.py")),
        ("task.schema.json", &schema),
    ];
    let names = files.map(|(name, _)| name);
    let taken: Vec<_> =
        names.into_iter().chain(["task.yml"]).filter(|name| dir.join(name).symlink_metadata().is_ok()).collect();
    if !taken.is_empty() {
        return Err(Error::usage(format!("{} already holds {}", dir.display(), taken.join(", ")))
            .with_mend("name another folder; nothing was written"));
    }
    fs::create_dir_all(dir).or_usage(|| format!("cannot make the folder {}", dir.display()))?;
    for (name, text) in files {
        let path = dir.join(name);
        let written = File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.or_usage(|| format!("cannot write {}", path.display()))?;
    }
    let dir = dir.to_string_lossy();
    terminal.result(&json!({"path": dir, "files": names}), || {
        let word = shlex::try_quote(&dir).unwrap_or_default();
        plain(format!("Wrote {} in {dir}. Next:\n  sandbox score {word}\n  sandbox run {word}", names.join(", ")))
    });
    Ok(0)
}
