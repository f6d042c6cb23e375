//! A lease is the right to one piece of work. Its history is the files `.leases/<key>/1`, `2`, …, each created
//! exclusively and never changed, and the last one names the holder. Taking a lease over and giving it back both create
//! the next file, so only one of the two can succeed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::registration::{Liveness, WorkerRegistration};
use crate::domain::Result;
use crate::record::files::write_failed;

const LEASES: &str = ".leases";
/// The suffix after a worker's id that marks the lease as given back.
const RETURNED: &str = " returned";

/// A lease that this worker holds. Dropping it gives it back.
pub struct Lease {
    pub(super) registration: Arc<WorkerRegistration>,
    pub(super) folder: PathBuf,
    pub(super) number: u64,
    is_given_back: bool,
}

impl Lease {
    /// Takes the lease on `key`, a relative path that names the work. Returns `None` if a living worker has it.
    pub fn take(registration: &Arc<WorkerRegistration>, key: &str) -> Result<Option<Self>> {
        Self::take_if(registration, key, |_, _| true)
    }

    /// Takes a free lease only if `may_take` agrees, which gets the lease's folder and the number that it would have.
    /// A refusal leaves no file behind.
    pub(super) fn take_if(
        registration: &Arc<WorkerRegistration>,
        key: &str,
        may_take: impl FnOnce(&Path, u64) -> bool,
    ) -> Result<Option<Self>> {
        let folder = registration.dir.join(LEASES).join(key);
        let last = (1..).take_while(|number| entry(&folder, *number).exists()).last().unwrap_or(0);
        if (last > 0 && is_in_use(registration, &folder, last)) || !may_take(&folder, last + 1) {
            return Ok(None);
        }
        let created = fs::create_dir_all(&folder).and_then(|()| create_entry(&folder, last + 1, &registration.id));
        let is_ours = created.map_err(|error| write_failed(&folder, &error))?;
        // The value is built only if the lease is ours, because dropping one gives it back.
        Ok(is_ours.then(|| Self { registration: registration.clone(), folder, number: last + 1, is_given_back: false }))
    }

    /// Completes once another worker has taken the lease over, having taken us for dead.
    pub async fn lost(&self) {
        while !self.is_lost() {
            tokio::time::sleep(self.registration.lease / 12).await;
        }
    }

    pub(super) fn is_lost(&self) -> bool {
        entry(&self.folder, self.number + 1).exists()
    }

    /// Gives the lease back. Returns false if it was taken over first, in which case our work must not count.
    pub(super) fn give_back(&mut self) -> Result<bool> {
        let created = create_entry(&self.folder, self.number + 1, &format!("{}{RETURNED}", self.registration.id));
        self.is_given_back = created.is_ok();
        created.map_err(|error| write_failed(&self.folder, &error))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.is_given_back
            && let Err(error) = self.give_back()
        {
            tracing::warn!(%error, "cannot give a lease back, so other workers wait until this one has left");
        }
    }
}

/// Returns the directory in which the holder of `number` works.
pub(super) fn run_dir(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number}.run"))
}

/// Whether the holder of `number` is certain to write no more, because it gave the lease back or is dead.
pub(super) fn has_stopped_writing(registration: &WorkerRegistration, folder: &Path, number: u64) -> bool {
    holder(folder, number + 1).ends_with(RETURNED)
        || registration.liveness_of(&holder(folder, number)) == Liveness::Dead
}

/// Whether the lease, whose last file is `number`, is still in a living worker's hands.
fn is_in_use(registration: &WorkerRegistration, folder: &Path, number: u64) -> bool {
    let (holder, is_alive) = (holder(folder, number), |id| registration.liveness_of(id) == Liveness::Alive);
    match holder.strip_suffix(RETURNED) {
        // A worker that gave the lease back keeps it until it has moved its work into place.
        Some(id) => id != registration.id && run_dir(folder, number - 1).exists() && is_alive(id),
        // The file's creator has not written its id yet, and gets the length of a lease to do so.
        None if holder.is_empty() => {
            let created = entry(folder, number).metadata().and_then(|file| file.modified()).ok();
            let age = registration.now().zip(created).and_then(|(now, created)| now.duration_since(created).ok());
            age.is_none_or(|age| age <= registration.lease)
        }
        None => is_alive(&holder),
    }
}

fn entry(folder: &Path, number: u64) -> PathBuf {
    folder.join(number.to_string())
}

fn holder(folder: &Path, number: u64) -> String {
    fs::read_to_string(entry(folder, number)).unwrap_or_default()
}

/// Creates the lease file `number`. Returns false if another worker was first.
fn create_entry(folder: &Path, number: u64, text: &str) -> io::Result<bool> {
    match File::create_new(entry(folder, number)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(text.as_bytes()).map(|()| true),
    }
}
