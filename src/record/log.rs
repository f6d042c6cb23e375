//! Reads `events.jsonl`, and manages the lock on it that tells a live trial from a dead one.

use std::fs::{DirEntry, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{State, name, recognise};
use crate::domain::{Context, Error, Event, EventKind, FORMAT_VERSION, Result};

/// The longest line that is read, which is far more than any event that we write.
const MAX_EVENT_BYTES: u64 = 16 << 20;

/// Iterates over a log's events. It skips a last line with no newline, which a crash tore or which is being written.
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

    /// Reads the whole log, and returns the state after its last event.
    pub fn state(&mut self) -> Result<State> {
        let mut state = self.start()?;
        self.try_for_each(|event| event.map(|event| state.apply(&event)))?;
        Ok(state)
    }

    /// Reads the first event, and returns the state after it.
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
            // The next read starts at this line again, which may be complete by then.
            let rewound = self.reader.seek_relative(-(length as i64));
            rewound.or_environment(|| format!("cannot read {}", self.path.display()))?;
            return Ok(None);
        }
        self.line_number += 1;
        let event = serde_json::from_slice(&line);
        // A power cut can leave a last line that ends in a newline but is garbage.
        if event.is_err() && self.reader.fill_buf().is_ok_and(<[u8]>::is_empty) {
            return Ok(None);
        }
        self.offset += length;
        event.map(Some).or_usage(|| format!("{}:{}: this line is not an event", self.path.display(), self.line_number))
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

/// Reads a trial's current state. One that has not ended, and that no process holds, was interrupted.
pub fn read_state(dir: &Path) -> Result<State> {
    // The lock is checked first, because a runner that ends after this has written its end before we read.
    let is_held = is_held(dir);
    let mut state = Events::open(dir)?.state()?;
    state.is_abandoned = !is_held;
    Ok(state)
}

/// Reads the state of a sweep's trial, or returns `None` if no trial has started in `dir`.
///
/// A failure is tried once more, because another worker may move the trial between the read and the checks after it.
pub fn read_state_if_started(dir: &Path) -> Result<Option<State>> {
    let read = || match read_state(dir) {
        Err(_) if check_unused(dir).is_ok() || is_held(dir) => Ok(None),
        state => state.map(Some),
    };
    read().or_else(|_| read())
}

/// Whether a live process holds the lock on the run's event log.
pub fn is_held(dir: &Path) -> bool {
    File::open(dir.join(name::EVENTS)).is_ok_and(|log| matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Takes the exclusive lock on `log`, or reports that another process holds `dir`.
pub(super) fn hold(log: &File, dir: &Path) -> Result<()> {
    // The lock is tried for a while, because a reader holds it for an instant.
    for _ in 0..30 {
        match log.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            other => return other.or_environment(|| format!("cannot lock {}", dir.join(name::EVENTS).display())),
        }
    }
    Err(Error::usage(format!("another process holds {}", dir.display())).with_mend("let it end, or stop it"))
}

/// Refuses a directory for a new run unless it is missing or empty, or its runner died before the first event.
/// A `debug.log` of ours does not count, since it may be opened before the run starts.
pub fn check_unused(dir: &Path) -> Result<()> {
    let is_debug_log = |entry: &DirEntry| {
        entry.file_name() == name::DEBUG_LOG
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && !recognise::is_foreign(&entry.path(), |head| memchr::memmem::find(head, b" sandbox::").is_some())
    };
    match dir.read_dir().map(|entries| entries.filter(|entry| !entry.as_ref().is_ok_and(is_debug_log)).take(2).count())
    {
        Ok(0) => Ok(()),
        Ok(1) if never_started(dir) && !is_held(dir) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error).or_usage(|| format!("--out: cannot use {}", dir.display())),
        Ok(_) if recognise::is_run(dir) => Err(holds_run(dir)),
        Ok(_) => Err(Error::usage(format!("--out: {} is not empty", dir.display())).with_mend("give a new directory")),
    }
}

/// Whether the log is empty or holds only a torn first event. An unrelated file of that name is neither.
pub(super) fn never_started(dir: &Path) -> bool {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debug_log_makes_no_directory_used_and_hides_no_other_file() {
        let is_unused = |files: &[(&str, &str)]| {
            let dir = tempfile::tempdir().unwrap();
            for (name, text) in files {
                std::fs::write(dir.path().join(name), text).unwrap();
            }
            let is_unused = check_unused(dir.path()).is_ok();
            assert_eq!(matches!(read_state_if_started(dir.path()), Ok(None)), is_unused);
            is_unused
        };
        let debug_log = (name::DEBUG_LOG, "INFO trial: sandbox::trial: started\n");
        assert!(!is_unused(&[(name::DEBUG_LOG, "a user's line\n")]));
        assert!(is_unused(&[debug_log]));
        assert!(is_unused(&[debug_log, (name::EVENTS, r#"{"time":"20"#)]));
        assert!(!is_unused(&[debug_log, (name::EVENTS, "{}\n")]));
        assert!(!is_unused(&[debug_log, ("notes", "")]));
        assert!(!is_unused(&[debug_log, (name::EVENTS, ""), ("notes", "")]));
    }

    #[test]
    fn a_link_in_place_of_the_debug_log_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("elsewhere", dir.path().join(name::DEBUG_LOG)).unwrap();
        assert!(check_unused(dir.path()).is_err());
    }
}
