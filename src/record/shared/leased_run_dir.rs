//! Where a leased trial runs: in a directory that only this lease uses, with a link at the trial's place meanwhile.
//!
//! A worker that was wrongly taken for dead so writes only to its own directory, of which its replacement has a copy.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lease::run_dir;
use super::{Lease, WorkerRegistration, copy};
use crate::domain::{Context, Result};
use crate::record::files::replace_json;
use crate::record::untrusted::{Next, disarm, open, walk};
use crate::record::{Summary, is_held, name, places, read_state};

pub struct LeasedRunDir {
    pub lease: Lease,
    out: PathBuf,
    /// From `out`.
    path: String,
}

impl LeasedRunDir {
    /// `None` if another process has the trial at `path`. It is not moved yet.
    pub fn take(registration: &Arc<WorkerRegistration>, path: &str) -> Result<Option<Self>> {
        let (out, place) = (registration.dir.clone(), registration.dir.join(path));
        // `sandbox resume` takes no lease, and runs a trial wherever it lies.
        if Self::is_at_rest(&place) && is_held(&place) {
            return Ok(None);
        }
        let workplace = Lease::take(registration, path)?.map(|lease| Self { lease, out, path: path.to_owned() });
        let is_resumed =
            |ours: &Self| ours.latest().is_some_and(|(number, run)| ours.lease.is_over(number) && is_held(&run));
        Ok(workplace.filter(|ours| !is_resumed(ours)))
    }

    /// Whether the trial at `place` lies there itself, as it does between workers.
    pub fn is_at_rest(place: &Path) -> bool {
        place.symlink_metadata().is_ok_and(|place| place.is_dir())
    }

    pub fn dir(&self) -> PathBuf {
        run_dir(&self.lease.folder, self.lease.number)
    }

    fn place(&self) -> PathBuf {
        self.out.join(&self.path)
    }

    /// The directories of earlier leases, the latest first.
    fn earlier(&self) -> impl Iterator<Item = (u64, PathBuf)> {
        (1..self.lease.number).rev().map(|number| (number, run_dir(&self.lease.folder, number)))
    }

    fn latest(&self) -> Option<(u64, PathBuf)> {
        self.earlier().find(|(_, run)| run.join(name::EVENTS).exists())
    }

    /// Brings what there is of the trial to [`LeasedRunDir::dir`]. It may have to copy much.
    pub fn enter(&self) -> Result<()> {
        self.gather().and_then(|()| self.link()).or_environment(|| format!("cannot take up {}", self.place().display()))
    }

    fn gather(&self) -> io::Result<()> {
        let (place, dir) = (self.place(), self.dir());
        if Self::is_at_rest(&place) {
            fs::rename(&place, &dir)?;
            // We were held up before the move, so what we took is our replacement's.
            if self.lease.is_lost() {
                return fs::rename(&dir, &place).and(Err(io::Error::other("another worker has it")));
            }
        } else if let Some((number, source)) = self.latest() {
            if self.lease.is_over(number) {
                fs::rename(source, &dir)?;
            } else {
                let draft = dir.with_extension("copy");
                copy::run(&source, &draft).and_then(|()| fs::rename(&draft, &dir)).inspect_err(|_| discard(&draft))?;
            }
        }
        // A copy that is under way elsewhere needs its source.
        for (_, run) in self.earlier().filter(|_| !self.lease.is_lost()) {
            discard(&run.with_extension("copy"));
            discard(&run);
        }
        Ok(())
    }

    fn link(&self) -> io::Result<()> {
        let (place, dir) = (self.place(), self.dir());
        let up: PathBuf = Path::new(&self.path).iter().skip(1).map(|_| "..").collect();
        let draft = dir.with_extension("link");
        place.parent().map_or(Ok(()), fs::create_dir_all)?;
        symlink(up.join(dir.strip_prefix(&self.out).unwrap_or(&dir)), &draft)?;
        if self.lease.is_lost() { fs::remove_file(draft) } else { fs::rename(draft, place) }
    }

    /// After [`LeasedRunDir::enter`].
    pub fn archive(&self) -> Result<()> {
        if self.dir().exists() { places::archive_from(&self.out, &self.path, &self.dir()) } else { Ok(()) }
    }

    /// After [`LeasedRunDir::enter`]: moves the trial to its place. False if the lease was lost, and our work with it.
    pub fn leave(mut self) -> Result<bool> {
        let (place, dir) = (self.place(), self.dir());
        if let (Ok(state), Ok(out)) = (read_state(&dir), self.out.canonicalize()) {
            let _ = replace_json(&dir.join(name::SUMMARY), &Summary::of(&out.join(&self.path), &state));
        }
        // Our replacement removes the directory once it has its copy.
        if !self.lease.give_back()? {
            return Ok(false);
        }
        let _ = fs::remove_file(&place);
        match fs::rename(&dir, &place) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
            moved => moved.map(|()| true).or_environment(|| format!("cannot move a trial to {}", place.display())),
        }
    }
}

/// The log goes first: whatever is left, or is written later, is then no trial.
fn discard(run: &Path) {
    let _ = fs::remove_file(run.join(name::EVENTS));
    // An agent may have closed its folders to their owner.
    if let Ok(folder) = open(run) {
        let _ = walk(&folder, &mut |found| {
            disarm(found);
            Next::Enter
        });
    }
    let _ = fs::remove_dir_all(run);
}

#[cfg(test)]
mod tests;
