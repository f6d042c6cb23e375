//! Reading `events.jsonl`, and the lock on it that tells a live trial from a dead one.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{State, name};
use crate::domain::{Context, Error, Event, EventKind, FORMAT_VERSION, Result};

/// Far more than any event that we write.
const MAX_EVENT_BYTES: u64 = 16 << 20;

/// The events of a log in order. A last line with no end was torn by a crash, or is being written, and is left out.
pub struct Events {
    reader: BufReader<File>,
    path: PathBuf,
    line_number: u64,
    /// The length of the whole lines read so far.
    pub offset: u64,
}

impl Events {
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(name::EVENTS);
        let file = File::open(&path).map_err(|error| no_run(dir, &error))?;
        Ok(Self { reader: BufReader::with_capacity(64 << 10, file), path, line_number: 0, offset: 0 })
    }

    pub fn state(&mut self) -> Result<State> {
        let mut state = self.start()?;
        self.try_for_each(|event| event.map(|event| state.apply(&event)))?;
        Ok(state)
    }

    /// The state after the first event.
    pub fn start(&mut self) -> Result<State> {
        let state = match self.next().transpose()? {
            Some(Event { time, kind: EventKind::Started(start), .. }) => State::new(*start, time),
            _ => {
                return Err(Error::usage(format!("{} does not begin with a trial's start", self.path.display()))
                    .with_mend("if its runner died that early, repeat the `sandbox run`"));
            }
        };
        if state.start.format_version > FORMAT_VERSION {
            return Err(Error::usage(format!("{} has format {}", self.path.display(), state.start.format_version))
                .with_mend(format!("use sandbox {} or later", state.start.sandbox_version)));
        }
        Ok(state)
    }

    fn read(&mut self) -> Result<Option<Event>> {
        let mut line = Vec::new();
        let read = (&mut self.reader).take(MAX_EVENT_BYTES).read_until(b'\n', &mut line);
        let length = read.or_environment(|| format!("cannot read {}", self.path.display()))? as u64;
        if !line.ends_with(b"\n") && length < MAX_EVENT_BYTES {
            let _ = self.reader.seek_relative(-(length as i64));
            return Ok(None);
        }
        self.line_number += 1;
        let event = serde_json::from_slice(&line);
        // A power cut can leave a last line that has an end but no sense.
        if event.is_err() && self.reader.fill_buf().is_ok_and(<[u8]>::is_empty) {
            return Ok(None);
        }
        self.offset += length;
        event.map(Some).or_usage(|| format!("{}:{}: this is no event", self.path.display(), self.line_number))
    }
}

impl Iterator for Events {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

pub(super) fn no_run(dir: &Path, error: &io::Error) -> Error {
    Error::usage(format!("cannot open a run in {}: {}: {error}", dir.display(), name::EVENTS))
        .with_mend("give a directory that `sandbox run` wrote")
}

/// The trial as it stands. One that has not ended, and that nobody holds, was interrupted.
pub fn read_state(dir: &Path) -> Result<State> {
    // Asked first: a runner that ends after this has written its end by the time that we read.
    let is_held = is_held(dir);
    let mut state = Events::open(dir)?.state()?;
    state.is_abandoned = !is_held;
    Ok(state)
}

pub fn is_held(dir: &Path) -> bool {
    File::open(dir.join(name::EVENTS)).is_ok_and(|log| matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub(super) fn hold(log: &File, dir: &Path) -> Result<()> {
    // A reader holds the lock for an instant.
    for _ in 0..30 {
        match log.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            other => return other.or_environment(|| format!("cannot lock {}", dir.join(name::EVENTS).display())),
        }
    }
    Err(Error::usage(format!("another process holds {}", dir.display())).with_mend("let it end, or stop it"))
}

/// Refuses a directory for a new run unless it is missing or empty, or its runner died before the first event.
pub fn check_unused(dir: &Path) -> Result<()> {
    match dir.read_dir().map(|entries| entries.take(2).count()) {
        Ok(0) => Ok(()),
        Ok(1) if never_began(dir) && !is_held(dir) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error).or_usage(|| format!("--out: cannot use {}", dir.display())),
        Ok(_) if dir.join(name::EVENTS).exists() => Err(holds_run(dir)),
        Ok(_) => Err(Error::usage(format!("--out: {} is not empty", dir.display())).with_mend("give a new directory")),
    }
}

/// Whether the log is empty, or holds only a torn first line. Somebody else's file of that name is neither.
pub(super) fn never_began(dir: &Path) -> bool {
    let (path, mut bytes) = (dir.join(name::EVENTS), Vec::new());
    path.symlink_metadata().is_ok_and(|log| log.is_file() && log.len() < MAX_EVENT_BYTES)
        && File::open(path).and_then(|log| BufReader::new(log).read_until(b'\n', &mut bytes)).is_ok()
        && !bytes.ends_with(b"\n")
        && bytes.iter().zip(br#"{"time":""#).all(|(found, ours)| found == ours)
}

pub(super) fn holds_run(dir: &Path) -> Error {
    Error::usage(format!("--out: {} already holds a run", dir.display()))
        .with_mend("give a new directory, or continue an unfinished run with `sandbox resume`")
}
