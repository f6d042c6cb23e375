//! `agent.log` holds what the agent's program printed, over all segments.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::files::write_failed;
use super::name;
use crate::domain::{Result, units};

const MAX_BYTES: u64 = 256 << 20;

/// Returns the last `max_bytes` of the log, with a mark if more came before.
pub fn agent_log_tail(dir: &Path, max_bytes: u64) -> Option<String> {
    let (mut file, mut bytes) = (File::open(dir.join(name::AGENT_LOG)).ok()?, Vec::new());
    let cut = file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(max_bytes))).ok()?;
    file.take(max_bytes).read_to_end(&mut bytes).ok()?;
    let mark = if cut > 0 { format!("[… {cut} bytes cut …]") } else { String::new() };
    Some(mark + &String::from_utf8_lossy(&bytes))
}

pub struct AgentLog {
    path: PathBuf,
    file: File,
    length: u64,
}

impl AgentLog {
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(name::AGENT_LOG);
        let file =
            OpenOptions::new().append(true).create(true).open(&path).map_err(|error| write_failed(&path, &error))?;
        Ok(Self { length: file.metadata().map_or(0, |file| file.len()), path, file })
    }

    /// Appends lines. Once the log has reached its size limit, it says so and drops the rest.
    pub fn add<'a>(&mut self, lines: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        if self.length > MAX_BYTES {
            return Ok(());
        }
        let mut bytes = Vec::new();
        for line in lines {
            bytes.extend_from_slice(line);
            bytes.push(b'\n');
        }
        self.length += bytes.len() as u64;
        if self.length > MAX_BYTES {
            bytes.extend(
                format!("[sandbox cut the rest: this log is kept to {}]\n", units::show_size(MAX_BYTES)).bytes(),
            );
        }
        self.file.write_all(&bytes).map_err(|error| write_failed(&self.path, &error))
    }
}
