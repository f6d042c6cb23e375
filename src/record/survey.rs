//! What is in a workspace, and since when, for the audit. Like all reading of one, it follows no link.

use std::path::Path;
use std::time::{Duration, SystemTime};

use cap_std::fs::{Metadata, MetadataExt};

use super::untrusted::{Next, is_part, open, walk};

const MAX_ENTRIES: usize = 100_000;

/// The path of everything but folders and tools' litter.
pub fn files_in(workspace: &Path) -> Vec<String> {
    let mut names = Vec::new();
    visit(workspace, |path, metadata| names.extend((!metadata.is_dir()).then(|| path.to_string_lossy().into_owned())));
    names
}

/// When `name`, or anything below it, was last changed. The kernel keeps this time, and no program can set it.
pub fn last_changed(workspace: &Path, name: &str) -> Option<SystemTime> {
    let mut latest = None;
    visit(workspace, |path, metadata| latest = latest.max(path.starts_with(name).then(|| changed(metadata))));
    latest
}

/// When the file `name` was made, or if the file system does not say, last changed.
pub fn first_written(workspace: &Path, name: &str) -> Option<SystemTime> {
    let metadata = open(workspace).ok()?.symlink_metadata(name).ok()?;
    Some(metadata.created().map_or_else(|_| changed(&metadata), cap_std::time::SystemTime::into_std))
}

fn changed(metadata: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32)
}

fn visit(workspace: &Path, mut see: impl FnMut(&Path, &Metadata)) {
    let (Ok(folder), mut count) = (open(workspace), 0) else { return };
    let _ = walk(&folder, &mut |found| {
        count += 1;
        if !is_part(found) {
            return Next::Pass;
        }
        see(found.path, found.metadata);
        if count < MAX_ENTRIES { Next::Enter } else { Next::Stop }
    });
}
