//! Lists what a workspace holds and when it changed, to check the agent against a task's rules. No link is followed.

use std::path::Path;
use std::time::{Duration, SystemTime};

use cap_std::fs::{Metadata, MetadataExt};

use super::untrusted::{Next, can_be_in_solution, open, walk};

const MAX_ENTRIES: usize = 100_000;

/// Lists the path of every entry except folders and what tools leave behind, such as caches.
pub fn files_in(workspace: &Path) -> Vec<String> {
    let mut names = Vec::new();
    visit(workspace, |path, metadata| names.extend((!metadata.is_dir()).then(|| path.to_string_lossy().into_owned())));
    names
}

/// Returns when `name`, or anything below it, last changed. The kernel keeps this time, and no program can set it.
pub fn last_changed(workspace: &Path, name: &str) -> Option<SystemTime> {
    let mut latest = None;
    visit(workspace, |path, metadata| latest = latest.max(path.starts_with(name).then(|| changed(metadata))));
    latest
}

/// Returns when the file `name` was created or, if the file system does not record that, when it last changed.
pub fn first_written(workspace: &Path, name: &str) -> Option<SystemTime> {
    let metadata = open(workspace).ok()?.symlink_metadata(name).ok()?;
    Some(metadata.created().map_or_else(|_| changed(&metadata), cap_std::time::SystemTime::into_std))
}

pub(super) fn changed(metadata: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32)
}

fn visit(workspace: &Path, mut on_entry: impl FnMut(&Path, &Metadata)) {
    let (Ok(folder), mut count) = (open(workspace), 0) else { return };
    walk(&folder, &mut |entry| {
        count += 1;
        if !can_be_in_solution(entry) {
            return Next::Skip;
        }
        on_entry(entry.path, entry.metadata);
        if count < MAX_ENTRIES { Next::Enter } else { Next::Stop }
    });
}
