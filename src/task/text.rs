//! Reads a task's files, with a limit on their size.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::domain::text::{decode_file, printable};
use crate::domain::units::show_size;
use crate::domain::{Context, Error, Result};

/// The most bytes that a text file may have.
pub const MAX_BYTES: u64 = 4 << 20;

/// Formats a path so that it is safe to put in a message.
pub fn show_path(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// Reads a text file, and turns every line end into `\n`.
pub fn read(path: &Path) -> Result<String> {
    let text = decode_file(path, &read_bytes(path, MAX_BYTES)?)?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Reads a regular file that has at most `limit` bytes.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let cannot_read = || format!("cannot read {}", show_path(path));
    // Opening a FIFO would wait for ever.
    if !path.metadata().or_usage(cannot_read)?.is_file() {
        return Err(Error::usage(format!("{} is not a regular file", show_path(path))));
    }
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)).or_usage(cannot_read)?;
    if bytes.len() as u64 > limit {
        return Err(Error::usage(format!("{} is larger than the limit of {}", show_path(path), show_size(limit))));
    }
    Ok(bytes)
}
