//! Takes and releases locks on the engine's machine, for a runner that is on another.

use std::fs::{File, TryLockError};
use std::io;

use crate::host::Host;
use crate::wire::Kind;

/// Answers each request with whether it could be met at once. The locks are released when the input ends.
pub fn run(paths: &[&str]) -> io::Result<()> {
    let (mut host, locks) = (Host::new()?, paths.iter().map(File::open).collect::<io::Result<Vec<_>>>()?);
    while let Some(frame) = host.receive()? {
        let lock = locks.get(frame.number as usize).ok_or_else(|| io::Error::other("there is no such lock"))?;
        let tried = match frame.kind {
            Kind::Lock => lock.try_lock(),
            Kind::LockShared => lock.try_lock_shared(),
            _ => Ok(lock.unlock()?),
        };
        match tried {
            Err(TryLockError::Error(error)) => return Err(error),
            tried => host.send(frame.kind, tried.is_ok().into(), &[])?,
        }
    }
    Ok(())
}
