//! The limit on what an agent may write: its mounts, what we store of it, and its container's own file system.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::RwLock;

use crate::container::{Container, GuestCommand, MAX_UPLOADED_BYTES, OutputLimits};
use crate::domain::{Error, Result, SolutionKind, Task, units};
use crate::record::{free_bytes, free_inodes, measure};
use crate::runner::StopCause;
use crate::runtime::User;

/// With less free space than this, a trial cannot be recorded.
pub const MIN_FREE_BYTES: u64 = 2 << 20;
/// This much is freed for the records when the agent has filled the disk.
pub const SPACE_TO_FINISH: u64 = 64 << 20;
/// Even an empty file costs a disk this much.
const ENTRY_BYTES: u64 = 256;
const POLL: Duration = Duration::from_millis(250);
const UNLINKED_LIMITS: OutputLimits = OutputLimits::head(100, Duration::from_secs(10));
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
    /// The task's limit.
    asked: u64,
    /// The size at which the agent is stopped. It is less than `asked` if the host's disk would fill first.
    bytes: u64,
    /// The size that each file counts as at least. It is so large that the limit is exceeded before the disk runs out
    /// of inodes.
    entry_bytes: u64,
    /// The size of the task's own files, which the engine counts as written.
    uploaded: u64,
    /// The bytes in a copied workspace that the run directory lacks.
    unfetched: Arc<AtomicU64>,
}

impl DiskLimit {
    pub fn new(dir: &Path, task: &Task, unfetched: Arc<AtomicU64>) -> Self {
        let asked = task.environment.disk_limit();
        // The agent is stopped before the host's disk is full, which spares the user's other programs and our own
        // records.
        let bytes = match free_bytes(dir).map(|free| free / 5 * 4) {
            Some(usable) if usable < asked => asked.min(usable.saturating_add(measure(dir, ENTRY_BYTES, asked))),
            _ => asked,
        };
        let entry_bytes = free_inodes(dir).map_or(0, |inodes| bytes / (inodes / 5 * 4).max(1)).max(ENTRY_BYTES);
        let uploaded = task.files.iter().filter(|file| !file.private).flat_map(|file| file.host_path.metadata());
        let most_uploaded = if task.solution.shape == SolutionKind::Container { u64::MAX } else { MAX_UPLOADED_BYTES };
        let uploaded = uploaded.map(|file| file.len()).sum::<u64>().min(most_uploaded);
        Self { dir: dir.to_owned(), asked, bytes, entry_bytes, uploaded, unfetched }
    }

    /// Measures the workspace and the run directory, and returns why the agent must stop, if it must.
    pub fn check(&self) -> Option<StopCause> {
        self.stop_cause(self.used(), 0)
    }

    fn used(&self) -> u64 {
        measure(&self.dir, self.entry_bytes, self.bytes)
    }

    /// Takes the bytes used in the run directory and elsewhere. Only passing the task's own limit is the agent's doing.
    fn stop_cause(&self, in_dir: u64, elsewhere: u64) -> Option<StopCause> {
        let elsewhere = elsewhere.saturating_add(self.unfetched.load(Ordering::Relaxed));
        if in_dir.saturating_add(elsewhere) <= self.bytes {
            return None;
        }
        if measure(&self.dir, ENTRY_BYTES, self.asked).saturating_add(elsewhere) > self.asked {
            return Some(StopCause::DiskLimit);
        }
        let cause = format!(
            "the disk of {} is running out of space or inodes, although the agent is within its limit of {}",
            self.dir.display(),
            units::show_size(self.asked)
        );
        let mend = "free some space there, or move the run to another disk";
        Some(StopCause::HostFault(Error::environment(cause).with_mend(mend).resumable()))
    }

    /// Waits until the agent must stop. Some engines take many seconds to measure a container, so the run directory is
    /// also watched by itself. With `has_own_disk`, the agent writes to a disk that only its container can see.
    pub async fn until_exceeded(
        self,
        container: Arc<Container>,
        agent: User,
        pause_lock: Arc<RwLock<()>>,
        has_own_disk: bool,
    ) -> StopCause {
        let (container, pause_lock) = (&*container, &*pause_lock);
        let written = || async { container.written_bytes().await.unwrap_or(0).saturating_sub(self.uploaded) };
        let unlinked = || async move {
            // Starting a process while the container is being paused can deadlock the engine.
            let _unpaused = pause_lock.read().await;
            let output = container.run(agent, GuestCommand::UnlinkedBytes, &[], UNLINKED_LIMITS).await;
            output.ok().and_then(|output| str::from_utf8(&output.stdout).ok()?.parse().ok()).unwrap_or(0)
        };
        let in_container = || async {
            // Local processes share our uid with all the user's other programs, whose files are not the agent's.
            if container.is_local() { 0 } else { written().await.saturating_add(unlinked().await) }
        };
        let free_here = || free_bytes(&self.dir).unwrap_or(0).saturating_sub(self.unfetched.load(Ordering::Relaxed));
        let free_there = || async {
            // A container that is gone has no more use for space.
            container.process_stats(agent).await.map_or(u64::MAX, |stats| stats.free_bytes)
        };
        let engine_is_full = async {
            while !has_own_disk || free_there().await >= SPACE_TO_FINISH {
                tokio::time::sleep(if has_own_disk { 4 * POLL } else { Duration::MAX }).await;
            }
            let full =
                Error::environment("the engine's disk is running out of space, although the agent is within its limit");
            let full = StopCause::HostFault(full.with_mend("free some space on the engine's machine").resumable());
            self.stop_cause(self.used(), in_container().await).unwrap_or(full)
        };
        tokio::select! {
            cause = self.watch(|| async { 0 }, || async { free_here() }) => cause,
            cause = self.watch(in_container, || async { if has_own_disk { free_there().await } else { free_here() } }) => cause,
            cause = engine_is_full => cause,
        }
    }

    /// Measures the run directory and `elsewhere` until the limit is exceeded. That is slow, so it waits each time
    /// until the disk's free space has dropped by enough to matter.
    async fn watch<F: Future<Output = u64>, G: Future<Output = u64>>(
        &self,
        elsewhere: impl Fn() -> F,
        free_space: impl Fn() -> G,
    ) -> StopCause {
        let (mut used, mut free, mut measured_at) = (0, free_space().await, Instant::now());
        let mut cooldown = Duration::ZERO;
        loop {
            tokio::time::sleep(POLL).await;
            let free_now = free_space().await;
            free = free.max(free_now);
            let (dropped, left, since) = (free - free_now, self.bytes.saturating_sub(used), measured_at.elapsed());
            let is_due = since >= cooldown && (dropped > left / 2 || since >= LONGEST_INTERVAL);
            // The cooldown after a slow measurement must not give the agent time to fill the host's disk.
            if !is_due && dropped <= left.max(self.bytes / 4) {
                continue;
            }
            let (began, limit) = (Instant::now(), self.clone());
            let elsewhere = elsewhere().await;
            let measure = move || {
                let in_dir = limit.used();
                (in_dir, limit.stop_cause(in_dir, elsewhere))
            };
            let (in_dir, cause) = tokio::task::spawn_blocking(measure).await.unwrap_or_default();
            if let Some(cause) = cause {
                return cause;
            }
            used = in_dir.saturating_add(elsewhere);
            free = free_now;
            measured_at = Instant::now();
            cooldown = began.elapsed() * 4;
        }
    }
}
