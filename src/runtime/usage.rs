//! Tracks which images, volumes and cached files a running process needs, and when each was last asked for.
//!
//! A name stands for two bytes of one machine-wide lock: its users hold the first, and whoever frees it the second.
//! Each takes its own and then looks at the other's, so they never both go on. A process that dies releases them.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use sha2::{Digest, Sha256};
use tracing::debug;

use super::file_locks;
use crate::domain::cache_dir;

const POLL: Duration = Duration::from_millis(50);
/// How long a user waits for a removal, since a `sandbox clean` that was suspended holds its byte for ever.
const REMOVAL_WAIT_LIMIT: Duration = Duration::from_secs(180);

/// The machine-wide lock. Where it cannot be opened, only the engine's own refusal protects what is in use.
static LOCK: LazyLock<Option<File>> = LazyLock::new(|| {
    file_locks::open(&file_locks::machine_folder(), "in-use")
        .inspect_err(|error| debug!(%error, "cannot open the lock on cached resources"))
        .ok()
});

/// Keeps `name` from being freed until this process ends. Call it before looking whether the thing exists.
pub async fn hold(name: &str) {
    let (key, began) = (Key::of(name), Instant::now());
    if let Some(lock) = &*LOCK {
        set(lock, key.use_byte(), libc::F_RDLCK);
        while is_taken(lock, key.removal_byte()) && began.elapsed() < REMOVAL_WAIT_LIMIT {
            tokio::time::sleep(POLL).await;
        }
    }
    // Without a record, a thing counts as last used when it was made.
    let Some(record) = key.record() else { return };
    if File::create(&record).is_err()
        && let Err(error) = fs::create_dir_all(record.parent().unwrap_or(&record)).and_then(|()| File::create(&record))
    {
        debug!(%error, resource = name, "cannot record the use of a cached resource");
    }
}

/// Returns whether another process holds `name`.
pub fn is_held(name: &str) -> bool {
    LOCK.as_ref().is_some_and(|lock| is_taken(lock, Key::of(name).use_byte()))
}

/// Returns when [`hold`] was last called for `name`, by any process of this user.
pub fn last_use(name: &str) -> Option<SystemTime> {
    Key::of(name).record()?.metadata().ok()?.modified().ok()
}

/// The right to remove a resource. A process that asks for the resource meanwhile waits, and then makes it anew.
pub struct RemovalLock(Key);

impl RemovalLock {
    /// Takes the lock, or returns `None` if another process holds `name`.
    pub fn acquire(name: &str) -> Option<Self> {
        let removal = Self(Key::of(name));
        if let Some(lock) = &*LOCK {
            set(lock, removal.0.removal_byte(), libc::F_RDLCK);
        }
        (!is_held(name)).then_some(removal)
    }

    /// Removes the record of the resource's last use, once the resource is gone, and releases the lock.
    pub fn forget_last_use(self) {
        if let Some(Err(error)) = self.0.record().map(fs::remove_file) {
            debug!(%error, "cannot remove the record of a cached resource's last use");
        }
    }
}

impl Drop for RemovalLock {
    fn drop(&mut self) {
        if let Some(lock) = &*LOCK {
            set(lock, self.0.removal_byte(), libc::F_UNLCK);
        }
    }
}

/// A hash of a name, which selects its two bytes of the lock and its record.
struct Key(u64);

impl Key {
    fn of(name: &str) -> Self {
        Self(Sha256::digest(name).iter().take(7).fold(0, |key, byte| key << 8 | u64::from(*byte)))
    }

    fn use_byte(&self) -> u64 {
        self.0 * 2
    }

    fn removal_byte(&self) -> u64 {
        self.0 * 2 + 1
    }

    /// Returns the path of an empty file whose modification time is that of the last use.
    fn record(&self) -> Option<PathBuf> {
        Some(cache_dir().ok()?.join("uses").join(format!("{:014x}", self.0)))
    }
}

fn range(byte: u64, kind: i32) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: byte as _, l_len: 1, l_pid: 0 }
}

/// Locks or unlocks one byte. It never waits, because a folder takes only shared locks, which do not conflict.
fn set(lock: &File, byte: u64, kind: i32) {
    if let Err(error) = fcntl(lock, FcntlArg::F_OFD_SETLK(&range(byte, kind))) {
        debug!(%error, "cannot set the lock on a cached resource");
    }
}

/// Returns whether another open file holds a lock on `byte`.
fn is_taken(lock: &File, byte: u64) -> bool {
    let mut asked = range(byte, libc::F_WRLCK);
    fcntl(lock, FcntlArg::F_OFD_GETLK(&mut asked)).is_ok() && i32::from(asked.l_type) != libc::F_UNLCK
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_is_taken_for_others_until_its_holder_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let [one, other] = [(); 2].map(|()| File::open(folder.path()).unwrap());
        let key = Key::of("an image");
        set(&one, key.use_byte(), libc::F_RDLCK);
        assert!(is_taken(&other, key.use_byte()) && !is_taken(&one, key.use_byte()));
        assert!(!is_taken(&other, key.removal_byte()) && !is_taken(&other, Key::of("another").use_byte()));
        set(&one, key.use_byte(), libc::F_UNLCK);
        assert!(!is_taken(&other, key.use_byte()));
    }
}
