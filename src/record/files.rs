//! The file names of a run directory, and helpers that write a file atomically or read a stranger's safely.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::untrusted::read_version;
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
    pub const REPORT: &str = "report.html";
    pub const WORKSPACE: &str = "workspace";
    pub const HOME: &str = "home";
    pub const HINTS: &str = "hints";
    pub const MEMBERS: &str = "members";
    pub const TEAM: &str = "team";
    pub const AGENT_FILES: &str = "agent_files";
    pub const PUBLIC_SUMMARY: &str = "public_summary.json";
}

/// Replaces a file atomically. The temporary file has a fixed name, since only the directory's holder writes there.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let draft = path.with_file_name(".draft");
    let replace = || {
        let mut file = BufWriter::new(File::create(&draft)?);
        write(&mut file)?;
        file.flush()?;
        fs::rename(&draft, path)
    };
    replace()
        .inspect_err(|_| log_failed_removal(&draft, fs::remove_file(&draft)))
        .map_err(|error| write_failed(path, &error))
}

pub fn replace_json(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, |file| {
        serde_json::to_writer_pretty(&mut *file, value)?;
        file.write_all(b"\n")
    })
}

/// Replaces a file atomically in a folder that we do not hold, where any name may be a stranger's link.
pub fn publish(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = draft_in(folder)?;
    draft.write_all(content.as_ref())?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Creates a temporary file in `folder`, to be renamed once it is complete. Its mode follows the umask, since another
/// user's worker may have to read it.
pub fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    tempfile::Builder::new().suffix(".draft").permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)
}

pub fn publish_text(path: &Path, text: &str) -> Result<()> {
    publish(path, text).map_err(|error| write_failed(path, &error))
}

pub fn publish_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).or_environment(|| format!("cannot encode {}", path.display()))?;
    publish_text(path, &(text + "\n"))
}

/// Reads a regular file of bounded size without following a link. Returns `None` if it is missing.
pub fn read_plain(dir: &Path, name: &str) -> Result<Option<bytes::Bytes>> {
    let file = read_version(dir, name, &SolutionKind::File { suffix: String::new() });
    let file = file.or_usage(|| format!("in {}", dir.display()))?;
    Ok(file.and_then(|file| Some(file.files().first()?.bytes.clone())))
}

/// Reads a JSON record that may be a stranger's, and refuses one from a later format.
pub fn read_record<T: DeserializeOwned>(dir: &Path, name: &str) -> Result<Option<T>> {
    let Some(bytes) = read_plain(dir, name)? else { return Ok(None) };
    let cannot = || format!("cannot read {}", dir.join(name).display());
    let value: serde_json::Value = serde_json::from_slice(&bytes).or_usage(cannot)?;
    if let Some(format) = value["format_version"].as_u64().filter(|format| *format > FORMAT_VERSION.into()) {
        return Err(Error::usage(format!("{}: it has format {format}", cannot())).with_mend("use a later sandbox"));
    }
    serde_json::from_value(value).or_usage(cannot)
}

/// Makes the error for a failed write, with advice if the disk is full.
pub fn write_failed(path: &Path, error: &io::Error) -> Error {
    let failure = Error::environment(format!("cannot write {}: {error}", path.display()));
    if is_disk_full(error) { failure.with_mend("free some space on that disk") } else { failure }
}

pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Logs a failed clean-up that the caller can go on without. A path that was already gone is no failure.
pub fn log_failed_removal(path: &Path, removal: io::Result<()>) {
    if let Err(error) = removal
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::debug!(?path, %error, "cannot remove a path");
    }
}
