//! Checks that Linux can start a task's script.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::text::show_path;
use crate::domain::{Context, Error, Result};

/// The number of bytes in which the end of the first line is looked for.
const FIRST_LINE_LIMIT: u64 = 4096;

/// Refuses a script with a byte order mark or Windows line ends. The kernel and the shell get its bytes as they are,
/// and would only report that a program is missing.
pub fn check(name: &str, path: &Path) -> Result<()> {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(FIRST_LINE_LIMIT).read_to_end(&mut start));
    read.or_usage(|| format!("cannot read {}", show_path(path)))?;
    let first_line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let why = match encoding_rs::Encoding::for_bom(&start) {
        Some((encoding, _)) => format!("starts with a {} byte order mark", encoding.name()),
        // A compiled program has a NUL in its header, and may have any byte after it.
        None if first_line.ends_with(b"\r") && !first_line.contains(&0) => "has Windows line ends".to_owned(),
        None => return Ok(()),
    };
    Err(Error::usage(format!("`{name}` {why}, so Linux cannot run it"))
        .with_mend("save it as UTF-8 with no byte order mark, and with LF line ends"))
}
