//! Describes the entries of a copied workspace. Both host and guest compile this file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::wire::{self, Frame, Kind};

/// The most entries that a listing may have.
pub const MAX_ENTRIES: usize = 1_000_000;
/// The most parts, and the most bytes, that an entry's path may have.
pub const MAX_DEPTH: usize = 128;
pub const MAX_PATH_BYTES: usize = 4000;

/// The numbers of the `Exit` frame that ends a file's bytes: whether they are those that were listed.
pub const AS_LISTED: u32 = 0;
pub const CHANGED: u32 = 1;
pub const UNREADABLE: u32 = 2;
/// The flags of the `Finish` frame that ends a listing: no other process of the uid ran, and a limit above was passed.
pub const WAS_ALONE: u32 = 1;
pub const IS_PARTIAL: u32 = 2;

const TYPE: u32 = 0o170_000;

/// What identifies an entry's state without reading it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listed {
    /// The type and the permissions, as `stat` gives them.
    pub mode: u32,
    pub inode: u64,
    pub size: u64,
    /// The times of the last change and of the last modification, in nanoseconds since 1970. No program can set the first.
    pub changed: u64,
    pub modified: u64,
    /// Where a link leads.
    pub target: PathBuf,
}

impl Listed {
    pub fn is_folder(&self) -> bool {
        self.mode & TYPE == 0o040_000
    }

    pub fn is_file(&self) -> bool {
        self.mode & TYPE == 0o100_000
    }

    pub fn is_link(&self) -> bool {
        self.mode & TYPE == 0o120_000
    }

    /// Appends an `Entry` frame.
    pub fn encode(&self, out: &mut Vec<u8>, path: &Path) {
        let numbers = [self.inode, self.size, self.changed, self.modified].map(u64::to_be_bytes);
        let payload = [numbers.as_flattened(), path.as_os_str().as_bytes(), b"\0", self.target.as_os_str().as_bytes()];
        wire::encode(out, Kind::Entry, self.mode, &payload.concat());
    }

    /// Reads an `Entry` frame.
    pub fn decode(frame: &Frame) -> Option<(PathBuf, Self)> {
        let (numbers, names) = frame.payload.split_at_checked(32)?;
        let [inode, size, changed, modified] = std::array::from_fn(|at| u64::from_be_bytes(numbers.as_chunks().0[at]));
        let mut names = names.splitn(2, |byte| *byte == 0).map(|name| PathBuf::from(OsStr::from_bytes(name)));
        Some((names.next()?, Self { mode: frame.number, inode, size, changed, modified, target: names.next()? }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_read_back_whatever_its_name_and_a_short_one_is_none() {
        let link = Listed { mode: 0o120_777, inode: 1, size: 2, changed: 3, modified: u64::MAX, target: "/b".into() };
        let (path, mut bytes) = (PathBuf::from(OsStr::from_bytes(b"/a\xff\n")), Vec::new());
        link.encode(&mut bytes, &path);
        let mut frame = wire::read(&mut &bytes[..]).unwrap().unwrap();
        assert_eq!(Listed::decode(&frame), Some((path, link)));
        frame.payload.truncate(33);
        assert_eq!(Listed::decode(&frame), None);
    }
}
