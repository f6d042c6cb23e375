//! How much room a disk has left.

use std::path::Path;

use nix::sys::statvfs::{Statvfs, statvfs};

const BYTES_FOR_AN_INODE: u64 = 32 << 10;

/// On the disk that holds `path`, or would. One that has few inodes left has little room, whatever its blocks.
pub fn free_bytes(path: &Path) -> Option<u64> {
    let disk = disk_of(path)?;
    let by_inodes = inodes_left(&disk).map_or(u64::MAX, |inodes| inodes.saturating_mul(BYTES_FOR_AN_INODE));
    Some(disk.blocks_available().saturating_mul(disk.fragment_size()).min(by_inodes))
}

/// `None` if the disk makes them as it needs them.
pub fn free_inodes(path: &Path) -> Option<u64> {
    inodes_left(&disk_of(path)?)
}

fn inodes_left(disk: &Statvfs) -> Option<u64> {
    (disk.files() > 0).then(|| disk.files_available())
}

fn disk_of(path: &Path) -> Option<Statvfs> {
    path.ancestors().find_map(|folder| statvfs(folder).ok())
}
