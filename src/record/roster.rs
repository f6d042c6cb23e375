//! Lists the tasks and the entrants that a directory holds, so that a newcomer can be checked against them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::sweep::SweepRecord;
use super::{Events, entries, find, name};
use crate::domain::{Error, EventKind, Flag, Result, text};

#[derive(Default)]
pub struct Roster {
    pub tasks: BTreeSet<StoredTask>,
    pub entrants: BTreeSet<String>,
    /// The runs that have been read.
    runs: HashSet<PathBuf>,
}

/// A task as a run or a sweep's plan has it.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoredTask {
    pub name: String,
    pub hash: String,
    pub is_submitted_to: bool,
    pub is_regraded: bool,
    /// Whether the run was scored on the public data only.
    pub is_public: bool,
}

impl Roster {
    /// Reads the start of every run below `dir`, which may be missing. A run that cannot be read is left out.
    pub fn read(dir: &Path) -> Result<Self> {
        let mut roster = Self::default();
        if !dir.is_dir() {
            return Ok(roster);
        }
        let found = find::find_any(dir)?;
        for sweep in found.sweeps.iter().filter_map(|dir| SweepRecord::read(dir).ok().flatten()) {
            let tasks = sweep.tasks.into_values();
            roster.tasks.extend(tasks.map(|task| StoredTask {
                name: task.name,
                hash: task.hash,
                ..Default::default()
            }));
            roster.entrants.extend(sweep.agents.into_values().map(|agent| agent.name));
        }
        found.runs.into_iter().for_each(|run| roster.add(run));
        Ok(roster)
    }

    /// Reads the entries that have joined the board at `dir` since. It opens no other, so it is cheap to call often.
    pub fn catch_up(&mut self, dir: &Path) {
        let tasks = dir.read_dir().into_iter().flatten().flatten().filter(find::is_visible);
        tasks.flat_map(|task| entries::places(&task.path())).for_each(|run| self.add(run));
    }

    fn add(&mut self, run: PathBuf) {
        if self.runs.contains(&run) || !run.join(name::EVENTS).is_file() {
            return;
        }
        let Ok(mut events) = Events::open(&run) else { return };
        let Ok(start) = events.start().map(|state| state.start) else { return };
        let mut next = || events.next().and_then(Result::ok).map(|event| event.kind);
        let second = next();
        let is_regraded = matches!(second, Some(EventKind::Flagged { flag: Flag::Regraded, .. }));
        self.tasks.insert(StoredTask {
            is_submitted_to: start.settings.is_submission(),
            is_regraded,
            is_public: matches!(if is_regraded { next() } else { second }, Some(EventKind::Submitted(terms)) if terms.public),
            name: start.task.name,
            hash: start.task.hash,
        });
        self.entrants.extend(start.entry.map(|entry| entry.entrant));
        self.runs.insert(run);
    }

    /// Refuses a new name that reads like another of its kind, whether that is stored or new.
    pub fn check_names(&self, tasks: &[&str], entrants: &[&str]) -> Result<()> {
        check_distinct("task", self.tasks.iter().map(|task| task.name.as_str()).collect(), tasks)?;
        check_distinct("entrant", self.entrants.iter().map(String::as_str).collect(), entrants)
    }
}

fn check_distinct(kind: &str, stored: BTreeSet<&str>, given: &[&str]) -> Result<()> {
    if given.iter().all(|name| stored.contains(name)) {
        return Ok(());
    }
    let mut taken: HashMap<_, _> = stored.iter().map(|name| (text::as_read(name), *name)).collect();
    for name in given.iter().filter(|name| !stored.contains(**name)) {
        let (read, spelt) = (text::as_read(name), name.escape_default());
        if read.is_empty() {
            return Err(Error::usage(format!("the {kind}'s name `{spelt}` has no visible character"))
                .with_mend("give another name"));
        }
        if let Some(other) = taken.insert(read, name).filter(|other| other != name) {
            return Err(Error::usage(format!("the {kind}s `{}` and `{spelt}` read alike", other.escape_default()))
                .with_mend("spell the name exactly as before, or give one that differs visibly"));
        }
    }
    Ok(())
}

/// Makes the error for a task that has changed since `dir` took results for it.
pub fn task_has_changed(dir: &Path, name: &str) -> Error {
    let dir = dir.display();
    Error::usage(format!("{dir} holds results from before a change to the task {name}")).with_mend(format!(
        "`sandbox verify {dir} --regrade --task TASKS --out NEW` scores them again, and NEW then takes more; \
         or undo the change, or give another --out"
    ))
}
