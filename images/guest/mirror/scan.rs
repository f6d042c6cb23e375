//! Lists all that the mirrored folders hold.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::listing::{Listed, MAX_DEPTH, MAX_ENTRIES, MAX_PATH_BYTES};

#[derive(Default)]
pub struct Scan {
    pub entries: BTreeMap<PathBuf, Listed>,
    /// Whether entries were left out for passing a limit.
    pub is_partial: bool,
}

impl Scan {
    /// Lists the files, folders and links below `roots`. It calls `on_folder` before it reads each folder.
    pub fn of(roots: &[&Path], mut on_folder: impl FnMut(&Path)) -> Self {
        let mut scan = Self::default();
        for root in roots {
            let mut folders = VecDeque::from([root.to_path_buf()]);
            while let Some(folder) = folders.pop_front() {
                unlock(&folder);
                on_folder(&folder);
                let is_too_deep = folder.components().count() >= MAX_DEPTH;
                for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                    let path = entry.path();
                    if is_too_deep || path.as_os_str().len() > MAX_PATH_BYTES || scan.entries.len() >= MAX_ENTRIES {
                        scan.is_partial = true;
                    } else if let Some(listed) = entry.metadata().ok().and_then(|found| describe(&path, &found)) {
                        folders.extend(listed.is_folder().then(|| path.clone()));
                        scan.entries.insert(path, listed);
                    }
                }
            }
        }
        scan
    }
}

/// Opens a folder that its owner has locked, since its files could otherwise be neither copied nor measured.
fn unlock(folder: &Path) {
    if let Ok(found) = folder.symlink_metadata()
        && found.is_dir()
        && found.mode() & 0o500 != 0o500
    {
        // A folder that stays locked is listed as empty.
        let _ = fs::set_permissions(folder, Permissions::from_mode(found.mode() | 0o700));
    }
}

/// Describes a file, a folder or a link. A folder's own times are left out, since they change with what it holds.
pub fn describe(path: &Path, found: &Metadata) -> Option<Listed> {
    let nanoseconds =
        |seconds: i64, rest: i64| seconds.saturating_mul(1_000_000_000).saturating_add(rest).max(0) as u64;
    let listed = Listed { mode: found.mode(), ..Listed::default() };
    match found.file_type() {
        kind if kind.is_dir() => Some(listed),
        kind if kind.is_symlink() => Some(Listed { target: fs::read_link(path).ok()?, ..listed }),
        kind if kind.is_file() => Some(Listed {
            inode: found.ino(),
            size: found.len(),
            changed: nanoseconds(found.ctime(), found.ctime_nsec()),
            modified: nanoseconds(found.mtime(), found.mtime_nsec()),
            ..listed
        }),
        _ => None,
    }
}
