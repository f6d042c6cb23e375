//! Measures the free space of a disk.

use std::path::Path;

use nix::sys::statvfs::{Statvfs, statvfs};

/// The most space that one free inode is counted for.
const BYTES_PER_INODE: u64 = 32 << 10;

/// Returns the free bytes on the disk that holds `path`, or would hold it. A lack of inodes lowers the result.
pub fn free_bytes(path: &Path) -> Option<u64> {
    let disk = disk_of(path)?;
    let by_inodes = inodes_left(&disk).map_or(u64::MAX, |inodes| inodes.saturating_mul(BYTES_PER_INODE));
    Some(disk.blocks_available().saturating_mul(disk.fragment_size()).min(by_inodes))
}

/// Returns the free inodes on that disk, or `None` if its file system allocates them on demand.
pub fn free_inodes(path: &Path) -> Option<u64> {
    inodes_left(&disk_of(path)?)
}

fn inodes_left(disk: &Statvfs) -> Option<u64> {
    (disk.files() > 0).then(|| disk.files_available())
}

fn disk_of(path: &Path) -> Option<Statvfs> {
    path.ancestors().find_map(|folder| statvfs(folder).ok())
}
