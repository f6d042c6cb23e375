//! The machine-wide lock under which a timed task is measured.
//!
//! Whatever loads the machine holds `busy`, shared. A measurement first takes `wanted`, so that nothing new begins and
//! agents are paused, and then waits for `busy`. Both are `flock`s, so a process that dies releases them.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use tracing::debug;

use crate::domain::{Context, Result};

const POLL: Duration = Duration::from_millis(100);
/// How long a measurement waits for `busy`, since a runner that was suspended holds it for ever.
const BUSY_WAIT_LIMIT: Duration = Duration::from_secs(15 * 60);

/// Opens the machine-wide lock `name`, and creates it if needed.
///
/// A lock is a folder, which every user can lock and none can swap for a FIFO that blocks.
pub(super) fn open(name: &str) -> io::Result<File> {
    let path =
        std::env::var_os("SANDBOX_LOCK_DIR").map_or("/tmp".into(), PathBuf::from).join(format!("sandbox-{name}.lock"));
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
pub fn is_wanted() -> bool {
    open("wanted").is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// The lock that work which loads the machine holds. It keeps a measurement from beginning.
pub struct SharedLoadLock {
    _lock: Option<File>,
}

impl SharedLoadLock {
    /// Takes the lock, or returns `None` while a measurement is waiting or running.
    pub fn try_acquire() -> Option<Self> {
        let lock = open("busy").ok();
        let is_refused =
            lock.as_ref().is_some_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)));
        (!is_refused && !is_wanted()).then_some(Self { _lock: lock })
    }

    /// Waits until no measurement is waiting or running, and takes the lock.
    pub async fn acquire() -> Self {
        loop {
            match Self::try_acquire() {
                Some(busy) => return busy,
                None => tokio::time::sleep(POLL).await,
            }
        }
    }
}

/// The lock that a measurement holds. It keeps other work from loading the machine.
pub struct ExclusiveTimingLock {
    /// Whether the machine is free of other work. It is false if the wait for that work timed out.
    pub is_exclusive: bool,
    _locks: [File; 2],
}

impl ExclusiveTimingLock {
    /// Waits for other measurements and other work to end, and takes the lock.
    pub async fn take() -> Result<Self> {
        let take = async {
            let [wanted, busy] = [open("wanted")?, open("busy")?];
            lock(&wanted, Duration::MAX).await?;
            let is_exclusive = lock(&busy, BUSY_WAIT_LIMIT).await?;
            debug!(is_exclusive, "took the timing lock");
            io::Result::Ok(Self { is_exclusive, _locks: [busy, wanted] })
        };
        let taken = take.await.or_environment(|| "cannot take the lock under which a timed task is measured");
        taken.map_err(|error| error.with_mend("set SANDBOX_LOCK_DIR to a local folder that every user can write"))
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
