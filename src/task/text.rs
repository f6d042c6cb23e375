//! Reading text as people save it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::domain::text::printable;
use crate::domain::units::show_size;
use crate::domain::{Context, Error, Result};

pub const MAX_BYTES: u64 = 4 << 20;

/// A path that is safe to put in a message.
pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// The text of a UTF-8 or UTF-16 file, with no byte order mark and `\n` for every line end.
pub fn read(path: &Path) -> Result<String> {
    let text = decode(&read_bytes(path, MAX_BYTES)?).map_err(|line| {
        Error::usage(format!("{}:{line}: this is not UTF-8 or UTF-16 text", shown(path)))
            .with_mend("save the file as UTF-8")
    })?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The bytes of a regular file that has at most `limit` of them.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let cannot_read = || format!("cannot read {}", shown(path));
    // Opening a FIFO would wait for ever.
    if !path.metadata().or_usage(cannot_read)?.is_file() {
        return Err(Error::usage(format!("{} is not a regular file", shown(path))));
    }
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)).or_usage(cannot_read)?;
    if bytes.len() as u64 > limit {
        return Err(Error::usage(format!("{} is larger than the limit of {}", shown(path), show_size(limit))));
    }
    Ok(bytes)
}

/// The error is the line of the first thing that is not text.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let line_after = |good: &[u8]| 1 + good.iter().filter(|byte| **byte == b'\n').count();
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let mut text = String::new();
        for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
            text.push(character.map_err(|_| line_after(text.as_bytes()))?);
        }
        if odd.is_empty() { Ok(text) } else { Err(line_after(text.as_bytes())) }
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => str::from_utf8(bytes).map_err(|error| line_after(&bytes[..error.valid_up_to()]))?.to_owned(),
    };
    match text.find('\0') {
        Some(at) => Err(line_after(&text.as_bytes()[..at])),
        None => Ok(text.trim_start_matches('\u{feff}').to_owned()),
    }
}
