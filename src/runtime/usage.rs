//! Which images, volumes and cached files a running process needs, and when each was last asked for.
//!
//! A name stands for two bytes of one machine-wide lock: its users hold the first, and whoever frees it the second.
//! Each takes its own and then looks at the other's, so they never both go on. A death releases them.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use sha2::{Digest, Sha256};

use super::{cache_dir, timing_lock};

const POLL: Duration = Duration::from_millis(50);
/// A `sandbox clean` that was suspended holds its byte for ever.
const PATIENCE: Duration = Duration::from_secs(180);

/// Where it cannot be opened, only the engine's own refusal protects what is in use.
static LOCK: LazyLock<Option<File>> = LazyLock::new(|| timing_lock::open("in-use").ok());

/// Keeps `name` from being freed until this process ends. Call it before looking whether the thing exists.
pub async fn hold(name: &str) {
    let (key, began) = (Key::of(name), Instant::now());
    if let Some(lock) = &*LOCK {
        set(lock, key.users(), libc::F_RDLCK);
        while is_taken(lock, key.freer()) && began.elapsed() < PATIENCE {
            tokio::time::sleep(POLL).await;
        }
    }
    // Without a record, a thing counts as last used when it was made.
    let Some(record) = key.record() else { return };
    if File::create(&record).is_err() {
        let _ = fs::create_dir_all(record.parent().unwrap_or(&record)).and_then(|()| File::create(&record));
    }
}

/// Whether another process holds `name`.
pub fn is_held(name: &str) -> bool {
    LOCK.as_ref().is_some_and(|lock| is_taken(lock, Key::of(name).users()))
}

pub fn last_use(name: &str) -> Option<SystemTime> {
    Key::of(name).record()?.metadata().ok()?.modified().ok()
}

/// The right to free a thing. Whoever asks for it meanwhile waits, and then makes it anew.
pub struct Freeing(Key);

impl Freeing {
    /// `None` if it is held.
    pub fn begin(name: &str) -> Option<Self> {
        let freeing = Self(Key::of(name));
        LOCK.iter().for_each(|lock| set(lock, freeing.0.freer(), libc::F_RDLCK));
        (!is_held(name)).then_some(freeing)
    }

    pub fn done(self) {
        let _ = self.0.record().map(fs::remove_file);
    }
}

impl Drop for Freeing {
    fn drop(&mut self) {
        LOCK.iter().for_each(|lock| set(lock, self.0.freer(), libc::F_UNLCK));
    }
}

struct Key(u64);

impl Key {
    fn of(name: &str) -> Self {
        Self(Sha256::digest(name).iter().take(7).fold(0, |key, byte| key << 8 | u64::from(*byte)))
    }

    fn users(&self) -> u64 {
        self.0 * 2
    }

    fn freer(&self) -> u64 {
        self.0 * 2 + 1
    }

    /// An empty file, whose time is that of the last use.
    fn record(&self) -> Option<PathBuf> {
        Some(cache_dir().ok()?.join("uses").join(format!("{:014x}", self.0)))
    }
}

fn range(byte: u64, kind: i32) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: byte as _, l_len: 1, l_pid: 0 }
}

/// A folder takes only shared locks, which never conflict.
fn set(lock: &File, byte: u64, kind: i32) {
    let _ = fcntl(lock, FcntlArg::F_OFD_SETLK(&range(byte, kind)));
}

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
        set(&one, key.users(), libc::F_RDLCK);
        assert!(is_taken(&other, key.users()) && !is_taken(&one, key.users()));
        assert!(!is_taken(&other, key.freer()) && !is_taken(&other, Key::of("another").users()));
        set(&one, key.users(), libc::F_UNLCK);
        assert!(!is_taken(&other, key.users()));
    }
}
