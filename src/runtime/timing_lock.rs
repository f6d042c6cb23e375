//! The lock under which a timed task is measured. It is that of the engine's machine, or with no engine that of ours.

use std::path::PathBuf;

use tokio::sync::oneshot;

use super::Engine;
use super::file_locks::{self, Alone, Load};
use crate::domain::{Context, Error, Result};

fn folder(engine: Option<&Engine>) -> PathBuf {
    engine
        .and_then(|engine| engine.other_machine.folder.get())
        .map_or_else(file_locks::machine_folder, |it| it.path().into())
}

/// Returns whether a measurement is waiting or running.
pub fn is_wanted(engine: Option<&Engine>) -> bool {
    file_locks::is_wanted(&folder(engine))
}

/// The lock that work which loads the machine holds. It keeps a measurement from beginning.
pub struct SharedLoadLock {
    _lock: Load,
}

impl SharedLoadLock {
    /// Takes the lock, or returns `None` while a measurement is waiting or running.
    pub fn try_acquire(engine: Option<&Engine>) -> Option<Self> {
        Load::try_acquire(&folder(engine)).map(|_lock| Self { _lock })
    }

    /// Waits until no measurement is waiting or running, and takes the lock.
    pub async fn acquire(engine: Option<&Engine>) -> Self {
        loop {
            match Self::try_acquire(engine) {
                Some(busy) => return busy,
                None => tokio::time::sleep(file_locks::POLL).await,
            }
        }
    }
}

/// The lock that a measurement holds. It keeps other work from loading the machine.
pub struct ExclusiveTimingLock {
    /// Whether the machine is free of other work. It is false if the wait for that work timed out.
    pub is_exclusive: bool,
    _here: Option<Alone>,
    _elsewhere: Option<oneshot::Sender<()>>,
}

impl ExclusiveTimingLock {
    /// Waits for other measurements and other work to end, and takes the lock.
    pub async fn take(engine: Option<&Engine>) -> Result<Self> {
        const CANNOT: &str = "cannot take the lock under which a timed task is measured";
        let helper = if let Some(engine) = engine { Box::pin(engine.helper()).await? } else { None };
        let Some(helper) = helper else {
            let help = "set SANDBOX_LOCK_DIR to a local folder that every user can write";
            let lock = Alone::take(&folder(None)).await.or_environment(|| CANNOT).map_err(|it| it.with_mend(help))?;
            return Ok(Self { is_exclusive: lock.is_exclusive, _here: Some(lock), _elsewhere: None });
        };
        let (reply, answer) = oneshot::channel();
        // If the helper is gone, this drops `reply`, which ends the wait below.
        let _ = helper.measurements.send(reply);
        let lost = |_| Error::environment(format!("{CANNOT}: the engine is gone")).resumable();
        let (is_exclusive, guard) = answer.await.map_err(lost)?;
        Ok(Self { is_exclusive, _here: None, _elsewhere: Some(guard) })
    }
}
