//! Names and locks a trial's place in a directory of many trials, and archives the trial that it replaces.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::{is_held, name, sweep};
use crate::domain::{Context, Result, text};

/// The folders, below the current one, that hold each kind of record unless `--out` names another.
pub const RUNS: &str = "runs";
pub const SWEEPS: &str = "sweeps";
pub const TUNINGS: &str = "tunings";

const CLAIMS: &str = ".claims";
pub const ARCHIVE: &str = ".archive";

/// Returns the name of a task's folder, which is never that of a file that we write beside it.
pub fn task_folder(task_name: &str) -> String {
    let folder = text::file_name(task_name);
    let is_ours = [sweep::FILE, name::REPORT].iter().any(|file| folder.eq_ignore_ascii_case(file));
    if is_ours { format!("_{folder}") } else { folder }
}

/// Keeps other submissions out of `out` for as long as the returned file is open. Returns `None` if another process has
/// that lock, or the run at `path`.
pub fn claim(out: &Path, path: &str) -> Result<Option<File>> {
    let (folder, cannot) = (out.join(CLAIMS), || format!("cannot lock {path} in {}", out.display()));
    let file = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join("lock")));
    let file = file.or_environment(cannot)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        // The run's own lock is checked too, because `sandbox resume` takes no claim.
        locked => locked.or_environment(cannot).map(|()| (!is_held(&out.join(path))).then_some(file)),
    }
}

/// Moves a claimed trial to `.archive/<its path>/<1, 2, …>`.
pub fn archive(out: &Path, path: &str) -> Result<()> {
    archive_from(out, path, &out.join(path)).map(drop)
}

/// Archives the trial of `path` from `source`, where it lies while it is leased or drafted. Returns its new place.
pub fn archive_from(out: &Path, path: &str, source: &Path) -> Result<PathBuf> {
    let folder = out.join(ARCHIVE).join(path);
    let place = (1u32..).map(|number| folder.join(number.to_string())).find(|place| !place.exists());
    let place = place.unwrap_or_default();
    let moved = fs::create_dir_all(&folder).and_then(|()| fs::rename(source, &place));
    moved.map(|()| place).or_environment(|| format!("cannot archive {path} in {}", out.display()))
}
