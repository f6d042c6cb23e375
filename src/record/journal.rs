//! The only writer of a run's records. It appends events, and keeps the files derived from them up to date.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tracing::{debug, warn};

use super::files::{log_failed_removal, replace_json, write_failed};
use super::log::{self, Events};
use super::{Solutions, State, Summary, diagnostics, integrity, name, trace, trajectory};
use crate::domain::{Context, End, Error, Event, EventKind, Failure, Result, Start, Status, Version};

/// A file that reserves space, so that a trial can still record its end on a full disk.
const RESERVE: &str = ".reserve";
const RESERVE_BYTES: i64 = 512 << 10;
/// A directory of empty files, which does the same for a disk that runs out of inodes.
const INODE_RESERVE: &str = ".reserve-inodes";
const RESERVE_INODES: usize = 16;

pub struct Journal {
    dir: PathBuf,
    /// The event log, which stays locked until the journal is dropped.
    log: File,
    /// The encoded events that have not been written yet.
    unwritten: Vec<u8>,
    progress: Option<File>,
    trace: Option<File>,
    state: State,
    failure: Option<Error>,
}

impl Journal {
    /// Starts a new run in `dir`, and refuses a directory that is in use.
    pub fn create(dir: &Path, start: Start) -> Result<Self> {
        Self::create_at(dir, start, Timestamp::now())
    }

    /// Starts a new run whose first event has the given `time`.
    pub fn create_at(dir: &Path, start: Start, time: Timestamp) -> Result<Self> {
        log::check_unused(dir)?;
        fs::create_dir_all(dir).or_usage(|| format!("--out: cannot create {}", dir.display()))?;
        let path = dir.join(name::EVENTS);
        let log =
            OpenOptions::new().append(true).create(true).open(&path).map_err(|error| write_failed(&path, &error))?;
        log::hold(&log, dir)?;
        // Another runner may have come and gone before we had the lock.
        if !log::never_started(dir) {
            return Err(log::holds_run(dir));
        }
        log.set_len(0).map_err(|error| write_failed(&path, &error))?;
        let mut journal = Self::new(dir, log, State::new(start.clone(), time))?;
        journal.replay(&Event { time, agent_seconds: 0.0, kind: EventKind::Started(Box::new(start)) });
        journal.take_failure().map_or(Ok(journal), Err)
    }

    /// Opens a run that nobody holds, and cuts off a torn last line. Nothing else changes until [`Journal::append`].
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

    /// Returns the absolute path of the run directory.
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

    /// Appends an event. If the write fails, it is tried again with the next, and [`Journal::take_failure`] reports it.
    pub fn append(&mut self, agent_seconds: f64, kind: EventKind) -> Event {
        let event = Event { time: Timestamp::now(), agent_seconds: (agent_seconds * 1e3).round() / 1e3, kind };
        self.replay(&event);
        event
    }

    /// Appends an event that has its time already.
    pub fn replay(&mut self, event: &Event) {
        self.state.apply(event);
        if let Err(error) = self.write(event) {
            self.release_reserve();
            self.failure.get_or_insert(error);
        }
    }

    /// Returns the first failure to write since the last call.
    pub fn take_failure(&mut self) -> Option<Error> {
        self.failure.take()
    }

    /// Refuses a run whose records were removed or changed under it, since its result could not be verified.
    fn check_intact(&self) -> Result<()> {
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        let is_our_log =
            self.log.metadata().map(identity).ok() == fs::metadata(self.dir.join(name::EVENTS)).map(identity).ok();
        let problem = match is_our_log {
            true => integrity::stored_problems(&self.dir, &self.state).into_iter().next(),
            false => Some(format!("{} was removed or replaced", name::EVENTS)),
        };
        problem.map_or(Ok(()), |problem| {
            Err(Error::environment(format!("something changed {} while the trial ran: {problem}", self.dir.display()))
                .with_mend("start a new run, in a directory that nothing cleans or syncs"))
        })
    }

    /// Records the trial's end, and writes the remaining derived files.
    pub fn end(&mut self, agent_seconds: f64, end: End) -> Result<Event> {
        self.release_reserve();
        // The best solution is copied first, so that a reader who sees the end also finds it.
        let best = end.final_checkpoint.or(self.state.best);
        let intact = if end.error.is_none() { self.check_intact() } else { Ok(()) };
        let copied = intact.and(best.map_or(Ok(()), |best| self.solutions().publish_best(best)));
        let end = match copied {
            Err(error) if end.error.is_none() => Failure::from(error).into(),
            _ => end,
        };
        self.failure = None;
        let event = self.append(agent_seconds, EventKind::Ended(Box::new(end)));
        if let Err(error) = self.log.sync_data() {
            warn!(%error, "cannot flush {} to the disk", name::EVENTS);
        }
        self.failure.take().map_or(Ok(()), Err)?;
        self.write_explanations()?;
        Ok(event)
    }

    /// Writes the derived files of an ended trial again, since its runner may have died before it could.
    pub fn republish(&self) -> Result<Summary> {
        let summary = Summary::of(&self.dir, &self.state);
        replace_json(&self.dir.join(name::SUMMARY), &summary)?;
        self.write_explanations()?;
        Ok(summary)
    }

    /// Writes the diagnostics, the trace and the trajectory. A failure leaves the stored ending as it is. It is an error
    /// only if the trial completed, since it must not hide why another did not.
    fn write_explanations(&self) -> Result<()> {
        let (dir, state) = (&self.dir, &self.state);
        let written = [diagnostics::write(dir, state), trace::write(dir), trajectory::write(dir, state)];
        let Some(error) = written.into_iter().find_map(Result::err) else { return Ok(()) };
        warn!(%error, "a file that explains the trial is missing or out of date");
        if state.status() != Status::Completed {
            return Ok(());
        }
        Err(error.about("the trial completed").resumable().with_next_step("`sandbox resume` writes what is missing"))
    }

    fn release_reserve(&self) {
        let path = self.dir.join(RESERVE);
        log_failed_removal(&path, fs::remove_file(&path));
        let path = self.dir.join(INODE_RESERVE);
        log_failed_removal(&path, fs::remove_dir_all(&path));
    }

    fn reserve(&self) -> std::io::Result<()> {
        let inodes = self.dir.join(INODE_RESERVE);
        fs::create_dir_all(&inodes)?;
        (0..RESERVE_INODES).try_for_each(|number| File::create(inodes.join(number.to_string())).map(drop))?;
        let space = File::create(self.dir.join(RESERVE))?;
        Ok(nix::fcntl::fallocate(&space, nix::fcntl::FallocateFlags::empty(), 0, RESERVE_BYTES)?)
    }

    /// Writes an event to the log, after any that the disk refused earlier, and updates the derived files.
    fn write(&mut self, event: &Event) -> Result<()> {
        let path = self.dir.join(name::EVENTS);
        serde_json::to_writer(&mut self.unwritten, event).or_environment(|| "cannot encode an event")?;
        self.unwritten.push(b'\n');
        while !self.unwritten.is_empty() {
            let written = self.log.write(&self.unwritten).map_err(|error| write_failed(&path, &error))?;
            self.unwritten.drain(..written);
        }
        if let EventKind::Started(_) | EventKind::Resumed { .. } = event.kind {
            self.open_derived_files()?;
        }
        if let (Some(line), Some(progress)) = (trace::progress_line(event), &mut self.progress) {
            progress
                .write_all(line.as_bytes())
                .map_err(|error| write_failed(&self.dir.join(name::PROGRESS), &error))?;
        }
        if let Some(file) = &mut self.trace {
            trace::add(file, event);
        }
        use EventKind::*;
        match event.kind {
            Started(_) | Resumed { .. } | Turn { .. } | Scored { .. } | Waiting { .. } | Waited { .. } | Ended(_) => {
                replace_json(&self.dir.join(name::SUMMARY), &Summary::of(&self.dir, &self.state))
            }
            _ => Ok(()),
        }
    }

    fn open_derived_files(&mut self) -> Result<()> {
        let open = |name: &str| {
            let path = self.dir.join(name);
            OpenOptions::new().append(true).create(true).open(&path).map_err(|error| write_failed(&path, &error))
        };
        // A run has an agent.log even if its agent never starts.
        open(name::AGENT_LOG)?;
        // The run usually lies in the user's checkout, where `git add` would take it for a submodule.
        if self.state.start.task.base.is_some() {
            super::files::publish_text(&self.dir.join(".gitignore"), "*\n")?;
        }
        self.progress = Some(open(name::PROGRESS)?);
        self.trace = trace::reopen(&self.dir);
        if let Err(error) = self.reserve() {
            debug!(%error, "cannot reserve space for the trial's last events");
        }
        Ok(())
    }
}
