//! The two locks by which measurements and other work take turns on a machine.
//!
//! Whatever loads the machine holds `busy`, shared. A measurement first takes `wanted`, so that nothing new begins and
//! agents are paused, and then waits for `busy`. Both are `flock`s, so a process that dies releases them.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use tracing::debug;

pub const POLL: Duration = Duration::from_millis(100);
/// How long a measurement waits for `busy`, since a runner that was suspended holds it for ever.
pub const BUSY_WAIT_LIMIT: Duration = Duration::from_secs(15 * 60);

/// Returns the folder of the locks that all runners on a machine share.
pub fn machine_folder() -> PathBuf {
    std::env::var_os("SANDBOX_LOCK_DIR").map_or("/tmp".into(), PathBuf::from)
}

pub fn path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("sandbox-{name}.lock"))
}

/// Opens the lock `name`, and creates it if needed.
///
/// A lock is a folder, which every user can lock and none can swap for a FIFO that blocks.
pub fn open(folder: &Path, name: &str) -> io::Result<File> {
    let path = path(folder, name);
    let open = || File::options().read(true).custom_flags((OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW).bits()).open(&path);
    open().or_else(|_| {
        // Another process may have created it meanwhile, so the second `open` decides.
        let created = fs::create_dir(&path).and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o755)));
        if let Err(error) = created {
            tracing::trace!(%error, path = %path.display(), "cannot create a lock");
        }
        open()
    })
}

/// Returns whether a measurement is waiting or running. It is false if the lock cannot be opened, as none can take it.
pub fn is_wanted(folder: &Path) -> bool {
    open(folder, "wanted").is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// A share of `busy`.
pub struct Load {
    _lock: Option<File>,
}

impl Load {
    pub fn try_acquire(folder: &Path) -> Option<Self> {
        let lock = open(folder, "busy").ok();
        let is_refused =
            lock.as_ref().is_some_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)));
        (!is_refused && !is_wanted(folder)).then_some(Self { _lock: lock })
    }
}

/// Both locks, held by one.
pub struct Alone {
    /// It is false if the wait for other work timed out.
    pub is_exclusive: bool,
    _locks: [File; 2],
}

impl Alone {
    pub async fn take(folder: &Path) -> io::Result<Self> {
        let [wanted, busy] = [open(folder, "wanted")?, open(folder, "busy")?];
        lock(&wanted, Duration::MAX).await?;
        let is_exclusive = lock(&busy, BUSY_WAIT_LIMIT).await?;
        debug!(is_exclusive, "took the timing lock");
        Ok(Self { is_exclusive, _locks: [busy, wanted] })
    }
}

/// Locks `file`, or returns false once `limit` has passed. It polls, so that the wait can be cancelled.
async fn lock(file: &File, limit: Duration) -> io::Result<bool> {
    let began = Instant::now();
    while began.elapsed() < limit {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
            locked => return locked.map(|()| true).map_err(Into::into),
        }
    }
    Ok(false)
}
