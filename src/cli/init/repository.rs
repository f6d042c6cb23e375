//! `sandbox init DIR --bench CMD`, which writes the `task.yaml` of a git repository.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::cli::narrative;
use crate::cli::terminal::{Terminal, WARN, plain, styled};
use crate::domain::{BenchSteps, Context, Result};
use crate::task::{self, proposal};

const MANIFEST: &str = "task.yaml";

#[derive(clap::Args)]
#[command(next_help_heading = "For a git repository")]
pub struct Commands {
    /// The shell line whose wall time is to fall
    #[arg(long, value_name = "CMD")]
    pub bench: Option<String>,
    /// The shell line that builds the repository
    #[arg(long, value_name = "CMD", requires = "bench")]
    build: Option<String>,
    /// The shell line that must succeed for a version to count
    #[arg(long, value_name = "CMD", requires = "bench")]
    test: Option<String>,
    /// Score by the last number that the bench prints in this form, such as 'time: ([0-9.]+)'
    #[arg(long, value_name = "REGEX", requires = "bench")]
    pattern: Option<String>,
    /// A file, folder or glob that the agent cannot change, besides those that the commands name
    #[arg(long, value_name = "GLOB", requires = "bench")]
    protect: Vec<String>,
}

pub fn execute(dir: &Path, bench: &str, commands: &Commands, terminal: &Terminal) -> Result<u8> {
    super::refuse_taken(dir, &[MANIFEST])?;
    let folder = dir.canonicalize().or_usage(|| format!("cannot read {}", dir.display()))?;
    let steps = BenchSteps { build: commands.build.clone(), test: commands.test.clone(), bench: bench.into() };
    let wishes = proposal::Wishes { steps, pattern: commands.pattern.clone(), protected: commands.protect.clone() };
    let proposal = proposal::propose(&folder, "HEAD", &wishes)?;
    let path = dir.join(MANIFEST);
    super::write_new(&path, &proposal.manifest)?;
    let task = task::load(&path).map_err(|error| match fs::remove_file(&path) {
        Ok(()) => error.about("nothing was written, since the task would be faulty"),
        Err(_) => error,
    })?;
    narrative::warn_of_left_out(&task, terminal);
    proposal.notes.iter().for_each(|note| terminal.note(styled(WARN, note)));
    let dir = dir.to_string_lossy();
    let result = json!({"path": dir, "files": [MANIFEST], "protected": proposal.protected, "image": proposal.image});
    terminal.result(&result, || {
        let word = shlex::try_quote(&dir).unwrap_or_default();
        let manifest = proposal.manifest.trim_end().replace('\n', "\n  ");
        plain(format!(
            "Wrote {}:\n\n  {manifest}\n\nCheck it. Next:\n  sandbox score {word}\n  sandbox run {word}",
            path.display()
        ))
    });
    Ok(0)
}
