//! Locks a submission's place in a directory of many trials, and archives the trial that it replaces.

use std::fs::{self, File, TryLockError};
use std::path::Path;

use super::is_held;
use crate::domain::{Context, Result};

const CLAIMS: &str = ".claims";
const ARCHIVE: &str = ".archive";

/// Locks the place at `path` for as long as the returned file is open. Returns `None` if another process has it.
pub fn claim(out: &Path, path: &str) -> Result<Option<File>> {
    let (folder, cannot) = (out.join(CLAIMS), || format!("cannot lock {path} in {}", out.display()));
    let file = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(path.replace('/', "+"))));
    let file = file.or_environment(cannot)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        // The run's own lock is checked too, because `sandbox resume` takes no claim.
        locked => locked.or_environment(cannot).map(|()| (!is_held(&out.join(path))).then_some(file)),
    }
}

/// Moves a claimed trial to `.archive/<its path>/<1, 2, …>`.
pub fn archive(out: &Path, path: &str) -> Result<()> {
    archive_from(out, path, &out.join(path))
}

/// Archives the trial of `path` from `source`, where it lies while it is leased.
pub(super) fn archive_from(out: &Path, path: &str, source: &Path) -> Result<()> {
    let folder = out.join(ARCHIVE).join(path);
    let place = (1u32..).map(|number| folder.join(number.to_string())).find(|place| !place.exists());
    let moved = fs::create_dir_all(&folder).and_then(|()| fs::rename(source, place.unwrap_or_default()));
    moved.or_environment(|| format!("cannot archive {path} in {}", out.display()))
}
