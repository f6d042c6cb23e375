//! The names in a run directory, and writing a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::read_version;
use crate::domain::{Context, Error, FORMAT_VERSION, Result, SolutionKind};

pub mod name {
    pub const SUMMARY: &str = "run_summary.json";
    pub const EVENTS: &str = "events.jsonl";
    pub const CHECKPOINTS: &str = "checkpoints";
    pub const CONFIRMATION: &str = "confirmation";
    pub const VERIFIER: &str = "verifier";
    pub const VERDICT: &str = "verdict.json";
    pub const SCORER_LOG: &str = "scorer.log";
    pub const PROGRESS: &str = "progress.log";
    pub const AGENT_LOG: &str = "agent.log";
    pub const DEBUG_LOG: &str = "debug.log";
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

/// Like [`replace`], in a folder that we do not hold, and in which any name may be a stranger's link.
pub fn publish(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

pub fn publish_text(path: &Path, text: &str) -> Result<()> {
    publish(path, text).map_err(|error| write_failed(path, &error))
}

pub fn publish_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).or_environment(|| format!("cannot encode {}", path.display()))?;
    publish_text(path, &(text + "\n"))
}

/// A regular file of bounded size, if there is one. The error says why it cannot be read.
pub fn read_plain(dir: &Path, name: &str) -> Result<Option<bytes::Bytes>> {
    let file = read_version(dir, name, &SolutionKind::File { suffix: String::new() });
    let file = file.or_usage(|| format!("in {}", dir.display()))?;
    Ok(file.and_then(|file| Some(file.files().first()?.bytes.clone())))
}

/// A record that may be a stranger's, or a later release's.
pub fn read_record<T: DeserializeOwned>(dir: &Path, name: &str) -> Result<Option<T>> {
    let Some(bytes) = read_plain(dir, name)? else { return Ok(None) };
    let cannot = || format!("cannot read {}", dir.join(name).display());
    let value: serde_json::Value = serde_json::from_slice(&bytes).or_usage(cannot)?;
    if let Some(format) = value["format_version"].as_u64().filter(|format| *format > FORMAT_VERSION.into()) {
        return Err(Error::usage(format!("{}: it has format {format}", cannot())).with_mend("use a later sandbox"));
    }
    serde_json::from_value(value).or_usage(cannot)
}

pub fn write_failed(path: &Path, error: &io::Error) -> Error {
    let failure = Error::environment(format!("cannot write {}: {error}", path.display()));
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => failure.with_mend("free some space on that disk"),
        _ => failure,
    }
}
