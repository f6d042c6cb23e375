//! The limit on what an agent may write: its mounts, what we store of it, and its container's own file system.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::domain::{Error, Result, Task, units};
use crate::record::{free_bytes, free_inodes, measure};
use crate::runtime::Container;

const DEFAULT_LIMIT: u64 = 10 << 30;
/// Less than this is too little to record a trial.
pub const LEAST_ROOM: u64 = 2 << 20;
/// What is cleared for the records when the agent has filled the disk.
pub const ROOM_TO_FINISH: u64 = 64 << 20;
/// What even an empty file costs a disk.
const ENTRY_BYTES: u64 = 256;
const GLANCE: Duration = Duration::from_millis(250);
const MEASURE_ANYWAY: Duration = Duration::from_secs(15);

pub fn check_room(dir: &Path) -> Result<()> {
    match free_bytes(&std::path::absolute(dir).unwrap_or_default()) {
        Some(free) if free < LEAST_ROOM => {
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
    /// So much that the limit is passed before the disk's inodes are used up.
    entry_bytes: u64,
    /// The task's own files, which the engine counts as written.
    uploaded: u64,
}

impl DiskLimit {
    pub fn new(dir: &Path, task: &Task) -> Self {
        let asked = task.environment.disk.unwrap_or(DEFAULT_LIMIT);
        // Were the host's disk to fill first, the agent could end its trial as a failure of the machine.
        let bytes = match free_bytes(dir).map(|free| free / 5 * 4) {
            Some(room) if room < asked => asked.min(room.saturating_add(measure(dir, ENTRY_BYTES, asked))),
            _ => asked,
        };
        let entry_bytes = free_inodes(dir).map_or(0, |inodes| bytes / (inodes / 5 * 4).max(1)).max(ENTRY_BYTES);
        let uploaded = task.files.iter().filter(|file| !file.private).flat_map(|file| file.host_path.metadata());
        Self { dir: dir.to_owned(), bytes, entry_bytes, uploaded: uploaded.map(|file| file.len()).sum() }
    }

    /// Of the run directory alone.
    pub fn is_passed(&self) -> bool {
        self.used() > self.bytes
    }

    fn used(&self) -> u64 {
        measure(&self.dir, self.entry_bytes, self.bytes)
    }

    /// Some engines take many seconds to measure a container, so the run directory also has a watch of its own.
    pub async fn until_passed(self, container: Arc<Container>) {
        tokio::select! {
            () = self.watch(None) => {}
            () = self.watch(Some(&container)) => {}
        }
    }

    /// Measuring is slow, so it waits until the disk's free space has dropped by enough to matter.
    async fn watch(&self, container: Option<&Container>) {
        let (mut used, mut free, mut measured_at) = (0, free_bytes(&self.dir).unwrap_or(0), Instant::now());
        let mut rest = Duration::ZERO;
        while used <= self.bytes {
            tokio::time::sleep(GLANCE).await;
            let free_now = free_bytes(&self.dir).unwrap_or(0);
            free = free.max(free_now);
            let (dropped, left, since) = (free - free_now, self.bytes - used, measured_at.elapsed());
            let is_due = since >= rest && (dropped > left / 2 || since >= MEASURE_ANYWAY);
            // The rest after a slow measurement must not be time to fill the host's disk in.
            if !is_due && dropped <= left.max(self.bytes / 4) {
                continue;
            }
            let (began, limit) = (Instant::now(), self.clone());
            used = tokio::task::spawn_blocking(move || limit.used()).await.unwrap_or(0);
            if let Some(container) = container.filter(|_| used <= self.bytes) {
                used = used.saturating_add(container.written_bytes().await.unwrap_or(0).saturating_sub(self.uploaded));
            }
            (free, measured_at, rest) = (free_now, Instant::now(), began.elapsed() * 4);
        }
    }
}
