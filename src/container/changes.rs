//! Describes the changes to a repository's files as frames, for the guest to make.

use crate::domain::wire::{self, Kind};
use crate::domain::{Changes, FileMode};

/// Appends the frames that make `changes` below `folder`. Each file gets only the permissions that are in `mask`.
pub fn encode_changes(out: &mut Vec<u8>, folder: &str, changes: &Changes, mask: u32) {
    // All is removed first, since a file may take the place of a folder. A link goes before the names below it.
    for name in changes.keys() {
        wire::encode(out, Kind::Remove, 0, format!("{folder}/{name}").as_bytes());
    }
    for (name, blob) in changes.iter().filter_map(|(name, blob)| Some((format!("{folder}/{name}"), blob.as_ref()?))) {
        match blob.mode {
            FileMode::Link => wire::encode(out, Kind::Link, 0, &[name.as_bytes(), b"\0", &blob.bytes].concat()),
            mode => wire::encode_file(out, &name, mode.permissions() & mask, &blob.bytes),
        }
    }
}
