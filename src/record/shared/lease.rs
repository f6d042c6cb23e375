//! The right to one piece of work. Its history is the files `.leases/<key>/1`, `2`, …, each made exclusively and never
//! changed, and the last one rules. To take over and to give back both make the next file, so only one of them can win.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::registration::{Life, WorkerRegistration};
use crate::domain::Result;
use crate::record::files::write_failed;

const LEASES: &str = ".leases";
/// Follows the name of a worker that will write no more.
const RETURNED: &str = " returned";

/// Given back when dropped.
pub struct Lease {
    registration: Arc<WorkerRegistration>,
    pub(super) folder: PathBuf,
    pub(super) number: u64,
    is_settled: bool,
}

impl Lease {
    /// `None` if a living worker has it. `key` is a relative path, which nobody can mistake for another.
    pub fn take(registration: &Arc<WorkerRegistration>, key: &str) -> Result<Option<Self>> {
        let folder = registration.dir.join(LEASES).join(key);
        let last = (1..).take_while(|number| entry(&folder, *number).exists()).last().unwrap_or(0);
        if last > 0 && is_kept(registration, &folder, last) {
            return Ok(None);
        }
        let made = fs::create_dir_all(&folder).and_then(|()| make(&folder, last + 1, &registration.id));
        let is_ours = made.map_err(|error| write_failed(&folder, &error))?;
        // Lazily, since a lease that is dropped is given back.
        Ok(is_ours.then(|| Self { registration: registration.clone(), folder, number: last + 1, is_settled: false }))
    }

    /// Completes once another worker has taken us for dead.
    pub async fn lost(&self) {
        while !self.is_lost() {
            tokio::time::sleep(self.registration.lease / 12).await;
        }
    }

    pub(super) fn is_lost(&self) -> bool {
        entry(&self.folder, self.number + 1).exists()
    }

    /// False if it was taken from us, so that our work must count for nothing.
    pub(super) fn give_back(&mut self) -> Result<bool> {
        let made = make(&self.folder, self.number + 1, &format!("{}{RETURNED}", self.registration.id));
        self.is_settled = made.is_ok();
        made.map_err(|error| write_failed(&self.folder, &error))
    }

    /// Whether the holder of an earlier number surely writes no more under it.
    pub(super) fn is_over(&self, number: u64) -> bool {
        let holder = holder(&self.folder, number);
        self::holder(&self.folder, number + 1).ends_with(RETURNED) || self.registration.life_of(&holder) == Life::Dead
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.is_settled {
            let _ = self.give_back();
        }
    }
}

/// Where the holder of `number` works.
pub(super) fn run_dir(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number}.run"))
}

fn is_kept(registration: &WorkerRegistration, folder: &Path, number: u64) -> bool {
    let (holder, is_alive) = (holder(folder, number), |id| registration.life_of(id) == Life::Alive);
    match holder.strip_suffix(RETURNED) {
        // Until it has moved its work into place.
        Some(id) => id != registration.id && run_dir(folder, number - 1).exists() && is_alive(id),
        // Its maker has yet to write its name.
        None if holder.is_empty() => {
            let made = entry(folder, number).metadata().and_then(|file| file.modified()).ok();
            let age = registration.now().zip(made).and_then(|(now, made)| now.duration_since(made).ok());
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

/// False if another was first.
fn make(folder: &Path, number: u64, text: &str) -> io::Result<bool> {
    match File::create_new(entry(folder, number)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(text.as_bytes()).map(|()| true),
    }
}
