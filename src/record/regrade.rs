//! The directory that a regrade writes, or the closing of a board, which grades its entries again on private data. It
//! holds `.regrade/` until every run is there, and readers refuse it meanwhile.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{read_record, replace_json, write_failed};
use super::{Journal, log, name};
use crate::domain::{Error, Result, text};

const FOLDER: &str = ".regrade";
const PLAN: &str = "plan.json";
const LOCK: &str = "lock";
/// How many of the missing runs an error names.
const MAX_NAMED: usize = 20;

/// What a regrade is to write.
#[derive(Serialize, Deserialize)]
pub struct RegradePlan {
    /// The directory that is regraded.
    pub source: String,
    /// For the relative path of each run, a hash of all that its result depends on.
    pub runs: BTreeMap<PathBuf, String>,
    /// Whether `sandbox close` writes it.
    #[serde(default)]
    pub is_closing: bool,
}

impl RegradePlan {
    /// Returns what to call the work, and the command that does it.
    fn names(&self) -> (&'static str, &'static str) {
        if self.is_closing { ("closing", "close") } else { ("regrade", "verify --regrade") }
    }

    fn read(out: &Path) -> Result<Option<Self>> {
        if RegradeDir::is_at(out) { read_record(&out.join(FOLDER), PLAN) } else { Ok(None) }
    }
}

/// A regrade's directory, which this process holds.
pub struct RegradeDir {
    out: PathBuf,
    _lock: File,
}

impl RegradeDir {
    /// Whether a regrade has begun in `out`, and has not finished.
    pub fn is_at(out: &Path) -> bool {
        out.join(FOLDER).symlink_metadata().is_ok_and(|folder| folder.is_dir())
    }

    /// Begins the regrade in `out`, or continues it. It refuses to mix in the runs of another.
    pub fn open(out: &Path, plan: &RegradePlan) -> Result<Self> {
        let folder = out.join(FOLDER);
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(LOCK)));
        let lock = lock.map_err(|error| write_failed(&folder, &error))?;
        log::hold(&lock, out)?;
        let dir = Self { out: out.to_owned(), _lock: lock };
        if let Some(earlier) = RegradePlan::read(out)? {
            let is_outdated = |(run, hash): (&PathBuf, &String)| dir.has(run) && plan.runs.get(run) != Some(hash);
            if (&earlier.source, earlier.is_closing) != (&plan.source, plan.is_closing)
                || earlier.runs.iter().any(is_outdated)
            {
                let cause = format!(
                    "--out: {} holds part of a {} with other runs, tasks or flags",
                    out.display(),
                    earlier.names().0
                );
                return Err(Error::usage(cause).with_mend("repeat that command as it was, or give a new directory"));
            }
        }
        replace_json(&folder.join(PLAN), plan)?;
        Ok(dir)
    }

    /// Whether the run with this relative path is in place.
    pub fn has(&self, run: &Path) -> bool {
        is_in_place(&self.out.join(run))
    }

    /// Returns an unused directory in which to write the run with this number.
    pub fn draft(&self, number: usize) -> Result<PathBuf> {
        let draft = self.out.join(FOLDER).join(number.to_string());
        remove_folder(&draft).map_err(|error| write_failed(&draft, &error))?;
        Ok(draft)
    }

    /// Moves a finished run to its place. Its log goes last, since that marks the run as being there.
    pub fn put_in_place(&self, draft: &Path, run: &Path) -> Result<()> {
        let place = self.out.join(run);
        // The entries move one by one, because the place of a lone run is the regrade's directory itself.
        let move_entries = || -> io::Result<()> {
            fs::create_dir_all(&place)?;
            let mut entries = draft.read_dir()?.collect::<io::Result<Vec<_>>>()?;
            entries.sort_by_key(|entry| entry.file_name() == name::EVENTS);
            entries.iter().try_for_each(|entry| {
                let target = place.join(entry.file_name());
                remove_folder(&target).and_then(|()| fs::rename(entry.path(), target))
            })
        };
        move_entries().map_err(|error| write_failed(&place, &error))?;
        Journal::reopen(&place)?.republish().map(drop)
    }

    /// Marks the directory as whole, if every planned run is in place.
    pub fn close(self, plan: &RegradePlan) -> Result<()> {
        if !plan.runs.keys().all(|run| self.has(run)) {
            return Ok(());
        }
        let folder = self.out.join(FOLDER);
        // A network file system cannot remove a folder in which a file is open.
        drop(self);
        remove_folder(&folder).map_err(|error| write_failed(&folder, &error))
    }
}

/// Refuses `out` if a regrade has yet to write runs below `part`, which is a path relative to it.
pub(super) fn check_whole(out: &Path, part: &Path) -> Result<()> {
    let Some(plan) = RegradePlan::read(out)? else { return Ok(()) };
    let missing: Vec<_> =
        plan.runs.keys().filter(|run| run.starts_with(part) && !is_in_place(&out.join(run))).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let line = |run: &&PathBuf| format!("\n  - {}", text::one_line(&out.join(run).to_string_lossy(), 500));
    let named: String = missing.iter().take(MAX_NAMED).map(line).collect();
    let more = if missing.len() > MAX_NAMED { "\n  - …" } else { "" };
    let (work, command) = plan.names();
    let (out, count) = (out.display(), text::count(plan.runs.len(), "run"));
    Err(Error::usage(format!(
        "the {work} in {out} is unfinished, with {} of {count} missing:{named}{more}",
        missing.len()
    ))
    .with_mend(format!("let it end; if it has stopped, the same `sandbox {command}` command continues it")))
}

fn is_in_place(run: &Path) -> bool {
    run.join(name::EVENTS).is_file()
}

fn remove_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir_all(path) } else { Ok(()) }
}
