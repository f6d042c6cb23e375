//! The limit on what an agent may write: its mounts, what we store of it, and its container's own file system.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::container::Container;
use crate::domain::{Error, Result, Task, units};
use crate::record::{free_bytes, free_inodes, measure};

const DEFAULT_LIMIT: u64 = 10 << 30;
/// With less free space than this, a trial cannot be recorded.
pub const MIN_FREE_BYTES: u64 = 2 << 20;
/// This much is freed for the records when the agent has filled the disk.
pub const SPACE_TO_FINISH: u64 = 64 << 20;
/// Even an empty file costs a disk this much.
const ENTRY_BYTES: u64 = 256;
const POLL: Duration = Duration::from_millis(250);
const LONGEST_INTERVAL: Duration = Duration::from_secs(15);

/// Refuses a disk that is too full to record a trial.
pub fn check_free_space(dir: &Path) -> Result<()> {
    match free_bytes(&std::path::absolute(dir).unwrap_or_default()) {
        Some(free) if free < MIN_FREE_BYTES => {
            Err(Error::environment(format!("the disk of {} has only {} free", dir.display(), units::show_size(free)))
                .with_mend("free some space there, or use another disk"))
        }
        _ => Ok(()),
    }
}

#[derive(Clone)]
pub struct DiskLimit {
    dir: PathBuf,
    pub bytes: u64,
    /// The size that each file counts as at least. It is so large that the limit is exceeded before the disk runs out
    /// of inodes.
    entry_bytes: u64,
    /// The size of the task's own files, which the engine counts as written.
    uploaded: u64,
}

impl DiskLimit {
    pub fn new(dir: &Path, task: &Task) -> Self {
        let asked = task.environment.disk.unwrap_or(DEFAULT_LIMIT);
        // Were the host's disk to fill first, the agent could end its trial as a failure of the machine.
        let bytes = match free_bytes(dir).map(|free| free / 5 * 4) {
            Some(usable) if usable < asked => asked.min(usable.saturating_add(measure(dir, ENTRY_BYTES, asked))),
            _ => asked,
        };
        let entry_bytes = free_inodes(dir).map_or(0, |inodes| bytes / (inodes / 5 * 4).max(1)).max(ENTRY_BYTES);
        let uploaded = task.files.iter().filter(|file| !file.private).flat_map(|file| file.host_path.metadata());
        Self { dir: dir.to_owned(), bytes, entry_bytes, uploaded: uploaded.map(|file| file.len()).sum() }
    }

    /// Whether the run directory alone exceeds the limit.
    pub fn is_exceeded(&self) -> bool {
        self.used() > self.bytes
    }

    fn used(&self) -> u64 {
        measure(&self.dir, self.entry_bytes, self.bytes)
    }

    /// Waits until the limit is exceeded. Some engines take many seconds to measure a container, so the run directory
    /// is also watched by itself.
    pub async fn until_exceeded(self, container: Arc<Container>) {
        tokio::select! {
            () = self.watch(None) => {}
            () = self.watch(Some(&container)) => {}
        }
    }

    /// Measures until the limit is exceeded. That is slow, so it waits each time until the disk's free space has
    /// dropped by enough to matter.
    async fn watch(&self, container: Option<&Container>) {
        let (mut used, mut free, mut measured_at) = (0, free_bytes(&self.dir).unwrap_or(0), Instant::now());
        let mut cooldown = Duration::ZERO;
        while used <= self.bytes {
            tokio::time::sleep(POLL).await;
            let free_now = free_bytes(&self.dir).unwrap_or(0);
            free = free.max(free_now);
            let (dropped, left, since) = (free - free_now, self.bytes - used, measured_at.elapsed());
            let is_due = since >= cooldown && (dropped > left / 2 || since >= LONGEST_INTERVAL);
            // The cooldown after a slow measurement must not give the agent time to fill the host's disk.
            if !is_due && dropped <= left.max(self.bytes / 4) {
                continue;
            }
            let (began, limit) = (Instant::now(), self.clone());
            used = tokio::task::spawn_blocking(move || limit.used()).await.unwrap_or(0);
            if let Some(container) = container.filter(|_| used <= self.bytes) {
                used = used.saturating_add(container.written_bytes().await.unwrap_or(0).saturating_sub(self.uploaded));
            }
            (free, measured_at, cooldown) = (free_now, Instant::now(), began.elapsed() * 4);
        }
    }
}
