//! Tells our records from a user's files of the same names. A damaged record is still ours.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::IgnoredAny;

use super::name;
use crate::domain::markers::{self, HEAD_BYTES};

/// Sets of files that only a run directory has. They identify one whose log and summary are lost.
const RUN_FILES: [&[&str]; 5] = [
    &[name::AGENT_LOG, name::PROGRESS, name::TRACE],
    &["checkpoints/0000/verdict.json"],
    &["confirmation/verdict.json"],
    &["verifier/verdict.json"],
    &["workspace/TASK.md", "workspace/run_eval.sh"],
];

/// Whether `folder` is a run directory, be it whole or damaged.
pub fn is_run(folder: &Path) -> bool {
    let holds = |file: &&str| holds_file(&folder.join(file));
    is_recognised(&folder.join(name::SUMMARY), markers::is_run_summary)
        || is_recognised(&folder.join(name::EVENTS), markers::is_run_log)
        || RUN_FILES.iter().any(|files| files.iter().all(holds))
        || is_remnant_of_run(folder)
}

/// Whether all that is left of a run is a log or a summary that cannot be recognised. A folder with folders in it is
/// never taken for one, since that would hide the runs below it.
fn is_remnant_of_run(folder: &Path) -> bool {
    let is_repeat = folder.file_name().and_then(|name| name.to_str()).is_some_and(|name| name.parse::<u32>().is_ok());
    let is_damaged = |path: &Path| match head(path) {
        Some(head) => head.is_empty() || is_torn(&head) || (is_repeat && first_value(&head).is_err()),
        None => holds_file(path),
    };
    [name::SUMMARY, name::EVENTS].iter().any(|file| is_damaged(&folder.join(file)))
        && folder.read_dir().is_ok_and(|mut entries| !entries.any(|entry| entry.is_ok_and(|it| it.path().is_dir())))
}

/// Whether the file at `path` is a record of ours, be it whole or damaged. `lock` names the file beside it that we
/// create before the record. A link or a special file counts as ours, so that its reader reports it.
pub(super) fn is_record(path: &Path, recognises: fn(&[u8]) -> bool, lock: &str) -> bool {
    match head(path) {
        Some(head) => recognises(&head) || is_torn(&head) || path.with_file_name(lock).exists(),
        None => holds_file(path),
    }
}

/// Whether `path` is a regular file that we did not write, and so must not replace.
pub fn is_foreign(path: &Path, recognises: impl Fn(&[u8]) -> bool) -> bool {
    head(path).is_some_and(|head| !head.is_empty() && !recognises(&head))
}

/// Whether `head` is a JSON object that was cut off, or the zeros that a power cut can leave in place of one.
pub(super) fn is_torn(head: &[u8]) -> bool {
    let written = head.split(|byte| *byte == 0).next().unwrap_or_default();
    let is_cut = written.starts_with(b"{") && first_value(written).is_err_and(|error| error.is_eof());
    (is_cut && (written.len() as u64) < HEAD_BYTES) || (!head.is_empty() && head.iter().all(|byte| *byte == 0))
}

fn is_recognised(path: &Path, recognises: fn(&[u8]) -> bool) -> bool {
    head(path).is_some_and(|head| recognises(&head))
}

fn first_value(bytes: &[u8]) -> serde_json::Result<IgnoredAny> {
    serde::Deserialize::deserialize(&mut serde_json::Deserializer::from_slice(bytes))
}

fn holds_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| !file.is_dir())
}

/// Returns the start of a regular file. It follows no link, since the folder may be a stranger's.
fn head(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(|file| file.is_file())?;
    let mut head = Vec::new();
    File::open(path).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    Some(head)
}
