//! The machine-wide lock under which a timed task is measured.
//!
//! Whatever loads the machine holds `busy`, shared. Whoever wants it quiet takes `wanted`, at which nothing new begins
//! and agents are paused, and then waits for `busy` to be free. Both are `flock`s, so a death releases them.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;

use crate::domain::{Context, Result};

const POLL: Duration = Duration::from_millis(100);
/// A runner that was suspended holds `busy` for ever.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// A folder, which every user can lock and none can swap for a FIFO that blocks.
pub(super) fn open(name: &str) -> io::Result<File> {
    let path =
        std::env::var_os("SANDBOX_LOCK_DIR").map_or("/tmp".into(), PathBuf::from).join(format!("sandbox-{name}.lock"));
    let open = || File::options().read(true).custom_flags((OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW).bits()).open(&path);
    open().or_else(|_| {
        let _ = fs::create_dir(&path).and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o755)));
        open()
    })
}

/// Where the locks cannot be opened, nobody can take them, so nothing waits.
pub fn is_wanted() -> bool {
    open("wanted").is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Keeps a measurement from beginning.
pub struct SharedLoadLock {
    _lock: Option<File>,
}

impl SharedLoadLock {
    /// `None` while someone wants quiet.
    pub fn now() -> Option<Self> {
        let lock = open("busy").ok();
        let is_refused =
            lock.as_ref().is_some_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)));
        (!is_refused && !is_wanted()).then_some(Self { _lock: lock })
    }

    pub async fn when_allowed() -> Self {
        loop {
            match Self::now() {
                Some(busy) => return busy,
                None => tokio::time::sleep(POLL).await,
            }
        }
    }
}

pub struct ExclusiveTimingLock {
    /// False if something else never made way.
    pub is_whole: bool,
    _locks: [File; 2],
}

impl ExclusiveTimingLock {
    pub async fn take() -> Result<Self> {
        let take = async {
            let [wanted, busy] = [open("wanted")?, open("busy")?];
            lock(&wanted, Duration::MAX).await?;
            io::Result::Ok(Self { is_whole: lock(&busy, PATIENCE).await?, _locks: [busy, wanted] })
        };
        let taken = take.await.or_environment(|| "cannot take the lock under which a timed task is measured");
        taken.map_err(|error| error.with_mend("set SANDBOX_LOCK_DIR to a local folder that every user can write"))
    }
}

/// Polling keeps the wait cancellable.
async fn lock(file: &File, patience: Duration) -> io::Result<bool> {
    let began = Instant::now();
    while began.elapsed() < patience {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
            locked => return locked.map(|()| true).map_err(Into::into),
        }
    }
    Ok(false)
}
