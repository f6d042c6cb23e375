//! Recognises what sandbox has written inside a task's folder, which is no part of the task.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::domain::markers;

type Recogniser = fn(&[u8]) -> bool;

/// The records that make a folder a run, a sweep or a tuning.
const RECORDS: [(&str, Recogniser); 4] = [
    ("events.jsonl", markers::is_run_log),
    ("run_summary.json", markers::is_run_summary),
    ("sweep.json", markers::is_sweep_record),
    ("tune.json", markers::is_tuning_record),
];

/// Whether all of `folder` is ours: a run, a sweep, a tuning, or the drafts of a regrade.
pub fn is_output(folder: &Path) -> bool {
    RECORDS.iter().any(|(name, recognises)| head(&folder.join(name)).is_some_and(|head| recognises(&head)))
        || (folder.ends_with(".regrade") && head(&folder.join("lock")).is_some_and(|head| head.is_empty()))
}

/// Whether we wrote the file at `path`, which the listing calls `name`. These files may lie among the user's.
pub fn is_output_file(name: &str, path: &Path) -> bool {
    let Some(head) = head(path) else { return false };
    let mut parts = name.rsplit('/');
    let file = parts.next().unwrap_or_default();
    let is_hash = |stem: &str, length| stem.len() == length && stem.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_in_own_folder = parts.any(|folder| match folder {
        ".claims" => head.is_empty(),
        ".workers" => head.is_empty() || markers::is_worker_record(&head),
        ".leases" => file.parse::<u64>().is_ok(),
        ".images" => matches!(file.split_once('.'), Some((stem, "json" | "tar")) if is_hash(stem, 24)),
        _ => false,
    });
    is_in_own_folder
        || markers::is_report(&head)
        || (file.strip_suffix(".json").is_some_and(|stem| is_hash(stem, 32)) && markers::is_shared_finding(&head))
        || (matches!(file, ".sweep.lock" | ".tune.lock") && head.is_empty())
        // A draft may be cut off anywhere, so only its name, `.tmp` and six random characters, can tell.
        || file.strip_prefix(".tmp").and_then(|rest| rest.strip_suffix(".draft")).is_some_and(|rest| rest.len() == 6)
}

/// Returns the start of a regular file.
fn head(path: &Path) -> Option<Vec<u8>> {
    let mut head = Vec::new();
    path.is_file().then(|| File::open(path).ok()?.take(markers::HEAD_BYTES).read_to_end(&mut head).ok())??;
    Some(head)
}
