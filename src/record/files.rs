//! The names in a run directory, and writing a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serialize;

use crate::domain::{Error, Result};

pub mod name {
    pub const SUMMARY: &str = "run_summary.json";
    pub const EVENTS: &str = "events.jsonl";
    pub const CHECKPOINTS: &str = "checkpoints";
    pub const CONFIRMATION: &str = "confirmation";
    pub const VERDICT: &str = "verdict.json";
    pub const SCORER_LOG: &str = "scorer.log";
    pub const PROGRESS: &str = "progress.log";
    pub const AGENT_LOG: &str = "agent.log";
    pub const TRACE: &str = "trace_steps.txt";
    pub const TRAJECTORY: &str = "trajectory.json";
    pub const DIAGNOSTICS: &str = "diagnostics.json";
    pub const WORKSPACE: &str = "workspace";
    pub const HOME: &str = "home";
}

/// A reader sees the old file or the new one. Only the directory's holder writes, so one draft's name is enough.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let draft = path.with_file_name(".draft");
    let replace = || {
        let mut file = BufWriter::new(File::create(&draft)?);
        write(&mut file)?;
        file.flush()?;
        fs::rename(&draft, path)
    };
    replace().inspect_err(|_| drop(fs::remove_file(&draft))).map_err(|error| write_failed(path, &error))
}

pub fn replace_json(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, |file| {
        serde_json::to_writer_pretty(&mut *file, value)?;
        file.write_all(b"\n")
    })
}

pub fn write_failed(path: &Path, error: &io::Error) -> Error {
    let failure = Error::environment(format!("cannot write {}: {error}", path.display()));
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => failure.with_mend("free some space on that disk"),
        _ => failure,
    }
}

/// On the disk that holds `path`, or would.
pub fn free_bytes(path: &Path) -> Option<u64> {
    let disk = path.ancestors().find_map(|folder| nix::sys::statvfs::statvfs(folder).ok())?;
    Some(disk.blocks_available().saturating_mul(disk.fragment_size()))
}
