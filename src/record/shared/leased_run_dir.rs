//! A leased trial runs in a directory that only its lease uses. Meanwhile a link stands at the trial's place, which is
//! `<task>/<agent>/<repeat>` in the sweep's directory.
//!
//! A worker that was wrongly taken for dead then writes only to its own directory, of which its replacement has a copy.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::{debug, info};

use super::copy::copy_run_dir;
use super::lease::{Lease, has_stopped_writing, run_dir};
use super::registration::WorkerRegistration;
use crate::domain::{Context, Result};
use crate::record::files::{log_failed_removal, replace_json};
use crate::record::untrusted::{open, reset_all_permissions};
use crate::record::{Summary, is_held, name, places, read_state};

pub struct LeasedRunDir {
    pub lease: Lease,
    /// The trial's place, relative to the sweep's directory.
    path: String,
}

impl LeasedRunDir {
    /// Takes the lease on the trial at `path`, and moves nothing yet. Returns `None` if another process has the trial.
    pub fn take(registration: &Arc<WorkerRegistration>, path: &str) -> Result<Option<Self>> {
        let place = registration.dir.join(path);
        // The run's own lock counts too, because `sandbox resume` takes no lease and runs a trial wherever it lies.
        if Self::is_in_place(&place) && is_held(&place) {
            return Ok(None);
        }
        let is_being_resumed = |folder: &Path, number| {
            latest_run(folder, number)
                .is_some_and(|(earlier, run)| has_stopped_writing(registration, folder, earlier) && is_held(&run))
        };
        let lease = Lease::take_if(registration, path, |folder, number| !is_being_resumed(folder, number))?;
        Ok(lease.map(|lease| Self { lease, path: path.to_owned() }))
    }

    /// Whether `place` holds the trial itself and not a link, as it does while no worker has the trial.
    pub fn is_in_place(place: &Path) -> bool {
        place.symlink_metadata().is_ok_and(|place| place.is_dir())
    }

    /// Returns the directory in which the trial runs under this lease.
    pub fn dir(&self) -> PathBuf {
        run_dir(&self.lease.folder, self.lease.number)
    }

    /// Returns the sweep's directory.
    fn out(&self) -> &Path {
        &self.lease.registration.dir
    }

    fn place(&self) -> PathBuf {
        self.out().join(&self.path)
    }

    /// Moves or copies what exists of the trial to [`LeasedRunDir::dir`], and links to it. A copy can take long.
    pub fn enter(&self) -> Result<()> {
        self.fetch_trial()
            .and_then(|()| self.link_from_place())
            .or_environment(|| format!("cannot take up {}", self.place().display()))
    }

    fn fetch_trial(&self) -> io::Result<()> {
        let (place, dir) = (self.place(), self.dir());
        if Self::is_in_place(&place) {
            fs::rename(&place, &dir)?;
            // If the lease was lost before the move, the directory is our replacement's, and goes back.
            if self.lease.is_lost() {
                return fs::rename(&dir, &place).and(Err(io::Error::other("another worker has it")));
            }
        } else if let Some((number, source)) = latest_run(&self.lease.folder, self.lease.number) {
            if has_stopped_writing(&self.lease.registration, &self.lease.folder, number) {
                debug!(lease = number, "taking over the directory of a worker that has stopped");
                fs::rename(source, &dir)?;
            } else {
                info!(lease = number, "copying the trial of a silent worker, which may still write to it");
                let draft = dir.with_extension("copy");
                copy_run_dir(&source, &draft)
                    .and_then(|()| fs::rename(&draft, &dir))
                    .inspect_err(|_| discard(&draft))?;
            }
        }
        // Earlier directories are kept once the lease is lost, because our replacement may be copying one.
        for (_, run) in earlier_runs(&self.lease.folder, self.lease.number).filter(|_| !self.lease.is_lost()) {
            discard(&run.with_extension("copy"));
            discard(&run);
        }
        Ok(())
    }

    fn link_from_place(&self) -> io::Result<()> {
        let (place, dir) = (self.place(), self.dir());
        let up: PathBuf = Path::new(&self.path).iter().skip(1).map(|_| "..").collect();
        let draft = dir.with_extension("link");
        place.parent().map_or(Ok(()), fs::create_dir_all)?;
        symlink(up.join(dir.strip_prefix(self.out()).unwrap_or(&dir)), &draft)?;
        if self.lease.is_lost() { fs::remove_file(draft) } else { fs::rename(draft, place) }
    }

    /// Moves the trial to the archive. Call [`LeasedRunDir::enter`] first.
    pub fn archive(&self) -> Result<()> {
        if self.dir().exists() { places::archive_from(self.out(), &self.path, &self.dir()).map(drop) } else { Ok(()) }
    }

    /// Gives the lease back and moves the trial to its place. Call [`LeasedRunDir::enter`] first. Returns false if the
    /// lease was lost, in which case our work does not count.
    pub fn leave(mut self) -> Result<bool> {
        let (place, dir) = (self.place(), self.dir());
        if let (Ok(state), Ok(out)) = (read_state(&dir), self.out().canonicalize())
            && let Err(error) = replace_json(&dir.join(name::SUMMARY), &Summary::of(&out.join(&self.path), &state))
        {
            debug!(%error, "the summary's run_dir still names the leased directory");
        }
        // If the lease was lost, our replacement removes this directory once it has its copy.
        if !self.lease.give_back()? {
            info!("the lease was lost, so this worker's run of the trial does not count");
            return Ok(false);
        }
        log_failed_removal(&place, fs::remove_file(&place));
        match fs::rename(&dir, &place) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
            moved => moved.map(|()| true).or_environment(|| format!("cannot move a trial to {}", place.display())),
        }
    }
}

/// Lists the run directories of the leases before `number`, the latest first.
fn earlier_runs(folder: &Path, number: u64) -> impl Iterator<Item = (u64, PathBuf)> {
    (1..number).rev().map(|earlier| (earlier, run_dir(folder, earlier)))
}

/// Returns the latest lease before `number` whose directory holds a trial.
fn latest_run(folder: &Path, number: u64) -> Option<(u64, PathBuf)> {
    earlier_runs(folder, number).find(|(_, run)| run.join(name::EVENTS).exists())
}

/// Removes a run directory. The event log goes first, so that whatever is left or written later is not a trial.
fn discard(run: &Path) {
    let log = run.join(name::EVENTS);
    log_failed_removal(&log, fs::remove_file(&log));
    // An agent may have closed its folders to their owner.
    if let Ok(folder) = open(run) {
        reset_all_permissions(&folder);
    }
    log_failed_removal(run, fs::remove_dir_all(run));
}

#[cfg(test)]
mod tests;
