//! The one writer of a run directory. It appends events, and keeps what is derived from them up to date.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::files::{replace_json, write_failed};
use super::log::{self, Events};
use super::{Solutions, State, Summary, diagnostics, name, trace, trajectory};
use crate::domain::{Context, End, Error, Event, EventKind, Result, Start, Version};

/// Space that is set aside, so that a full disk still has room to say so.
const RESERVE: &str = ".reserve";
const RESERVE_BYTES: i64 = 512 << 10;

pub struct Journal {
    dir: PathBuf,
    /// Locked for as long as we live.
    log: File,
    /// What the disk has not taken yet.
    unwritten: Vec<u8>,
    progress: Option<File>,
    trace: Option<File>,
    state: State,
    failure: Option<Error>,
}

impl Journal {
    pub fn create(dir: &Path, start: Start) -> Result<Self> {
        Self::create_at(dir, start, Timestamp::now())
    }

    pub fn create_at(dir: &Path, start: Start, time: Timestamp) -> Result<Self> {
        log::check_unused(dir)?;
        fs::create_dir_all(dir).or_usage(|| format!("--out: cannot create {}", dir.display()))?;
        let path = dir.join(name::EVENTS);
        let log =
            OpenOptions::new().append(true).create(true).open(&path).map_err(|error| write_failed(&path, &error))?;
        log::hold(&log, dir)?;
        // Another runner may have come and gone before we had the lock.
        if !log::never_began(dir) {
            return Err(log::holds_run(dir));
        }
        log.set_len(0).map_err(|error| write_failed(&path, &error))?;
        let mut journal = Self::new(dir, log, State::new(start.clone(), time))?;
        journal.replay(&Event { time, agent_seconds: 0.0, kind: EventKind::Started(Box::new(start)) });
        journal.take_failure().map_or(Ok(journal), Err)
    }

    /// Takes over a run that nobody holds. Nothing is changed before [`Journal::append`].
    pub fn reopen(dir: &Path) -> Result<Self> {
        let log =
            OpenOptions::new().append(true).open(dir.join(name::EVENTS)).map_err(|error| log::no_run(dir, &error))?;
        log::hold(&log, dir)?;
        let mut events = Events::open(dir)?;
        let state = events.state()?;
        if log.metadata().is_ok_and(|file| file.len() > events.offset) {
            log.set_len(events.offset).map_err(|error| write_failed(&dir.join(name::EVENTS), &error))?;
        }
        Self::new(dir, log, state)
    }

    fn new(dir: &Path, log: File, state: State) -> Result<Self> {
        let dir = dir.canonicalize().or_environment(|| format!("cannot find {}", dir.display()))?;
        Ok(Self { dir, log, unwritten: Vec::new(), progress: None, trace: None, state, failure: None })
    }

    /// Absolute.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn solutions(&self) -> Solutions<'_> {
        Solutions::new(&self.dir, &self.state.start.task.shape)
    }

    pub fn load_checkpoint(&self, number: u32) -> Result<Version> {
        self.solutions().load(number, self.state.checkpoints.get(&number).map_or("", |checkpoint| &checkpoint.sha256))
    }

    /// If the disk refuses the event, it is kept for a later try, and [`Journal::take_failure`] says so.
    pub fn append(&mut self, agent_seconds: f64, kind: EventKind) -> Event {
        let event = Event { time: Timestamp::now(), agent_seconds: (agent_seconds * 1e3).round() / 1e3, kind };
        self.replay(&event);
        event
    }

    /// Appends an event that has its time already.
    pub fn replay(&mut self, event: &Event) {
        self.state.apply(event);
        if let Err(error) = self.write(event) {
            let _ = fs::remove_file(self.dir.join(RESERVE));
            self.failure.get_or_insert(error);
        }
    }

    /// The first failure to write since the last call.
    pub fn take_failure(&mut self) -> Option<Error> {
        self.failure.take()
    }

    /// Records the end, and writes all that is left to derive.
    pub fn end(&mut self, agent_seconds: f64, end: End) -> Result<Event> {
        let _ = fs::remove_file(self.dir.join(RESERVE));
        // First, so that whoever sees the end also finds the best solution.
        let copied = self.state.best.map_or(Ok(()), |best| self.solutions().publish_best(best));
        let end = match copied {
            Err(error) if end.error.is_none() => End::of(&error),
            _ => end,
        };
        self.failure = None;
        let event = self.append(agent_seconds, EventKind::Ended(Box::new(end)));
        let _ = self.log.sync_data();
        self.failure.take().map_or(Ok(()), Err)?;
        self.explain();
        Ok(event)
    }

    /// Derives the files of a trial that has ended once more, since its runner may have died before it could.
    pub fn republish(&self) -> Result<Summary> {
        let summary = Summary::of(&self.dir, &self.state);
        replace_json(&self.dir.join(name::SUMMARY), &summary)?;
        self.explain();
        Ok(summary)
    }

    /// These files only explain a result, so failing to write them fails no trial.
    fn explain(&self) {
        let _ = diagnostics::write(&self.dir, &self.state);
        let _ = trace::write(&self.dir);
        let _ = trajectory::write(&self.dir, &self.state);
    }

    fn write(&mut self, event: &Event) -> Result<()> {
        let path = self.dir.join(name::EVENTS);
        serde_json::to_writer(&mut self.unwritten, event).or_environment(|| "cannot encode an event")?;
        self.unwritten.push(b'\n');
        while !self.unwritten.is_empty() {
            let written = self.log.write(&self.unwritten).map_err(|error| write_failed(&path, &error))?;
            self.unwritten.drain(..written);
        }
        if let EventKind::Started(_) | EventKind::Resumed { .. } = event.kind {
            self.prepare()?;
        }
        if let (Some(line), Some(progress)) = (trace::progress_line(event), &mut self.progress) {
            progress
                .write_all(line.as_bytes())
                .map_err(|error| write_failed(&self.dir.join(name::PROGRESS), &error))?;
        }
        self.trace.iter_mut().for_each(|file| trace::add(file, event));
        use EventKind::*;
        match event.kind {
            Started(_) | Resumed { .. } | Turn { .. } | Scored { .. } | Waiting { .. } | Waited { .. } | Ended(_) => {
                replace_json(&self.dir.join(name::SUMMARY), &Summary::of(&self.dir, &self.state))
            }
            _ => Ok(()),
        }
    }

    fn prepare(&mut self) -> Result<()> {
        for name in [name::AGENT_LOG, name::PROGRESS] {
            let path = self.dir.join(name);
            let file = OpenOptions::new().append(true).create(true).open(&path);
            self.progress = Some(file.map_err(|error| write_failed(&path, &error))?);
        }
        self.trace = trace::reopen(&self.dir);
        if let Ok(reserve) = File::create(self.dir.join(RESERVE)) {
            let _ = nix::fcntl::fallocate(&reserve, nix::fcntl::FallocateFlags::empty(), 0, RESERVE_BYTES);
        }
        Ok(())
    }
}
