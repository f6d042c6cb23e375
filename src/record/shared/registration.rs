//! Tracks the workers on a directory. Each keeps a file in `.workers/` locked, and writes to it as its heartbeat.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::file_system;
use crate::domain::units::seconds;
use crate::domain::{Context, Error, Result, text};
use crate::record::files::{log_failed_removal, write_failed};

pub const DEFAULT_LEASE: Duration = Duration::from_secs(60);
const WORKERS: &str = ".workers";
const HEARTBEATS_PER_LEASE: u32 = 6;

/// The contents of a worker's file.
#[derive(Serialize, Deserialize)]
struct WorkerInfo {
    /// The host name and the boot id, which together identify one running kernel.
    machine: String,
    #[serde(with = "seconds")]
    lease: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Liveness {
    Alive,
    /// The worker has written no heartbeat for its lease, but may still write to its trials.
    Silent,
    /// The worker ran on this machine, and its lock is released.
    Dead,
}

/// Registers this process as a worker until it is dropped.
pub struct WorkerRegistration {
    /// The directory that the workers share.
    pub dir: PathBuf,
    pub(super) id: String,
    pub(super) lease: Duration,
    heartbeat: Arc<Mutex<Heartbeat>>,
    /// Dropping this sender ends the heartbeat thread.
    _stop_heartbeats: mpsc::Sender<()>,
}

struct Heartbeat {
    /// The last heartbeat's time by the file system's clock, so that the hosts' clocks need not agree, and by ours.
    last: (SystemTime, Instant),
    /// The time until which nobody counts as silent. Whatever delayed our heartbeat may have delayed everyone's.
    grace_until: Instant,
}

impl WorkerRegistration {
    /// Registers as a worker in `dir`, and refuses a file system that cannot support that. Other workers take over our
    /// work once we have been silent for `lease`.
    pub fn join(dir: &Path, lease: Duration) -> Result<Self> {
        let folder = dir.join(WORKERS);
        fs::create_dir_all(&folder).map_err(|error| write_failed(&folder, &error))?;
        let id = format!("{}-{}-{:08x}", text::file_name(&host_name()), std::process::id(), rand::random::<u32>());
        file_system::check(&folder.join(format!(".probe-{id}")))?;
        let path = folder.join(&id);
        let info = serde_json::to_vec(&WorkerInfo { machine: machine(), lease })
            .or_environment(|| "cannot encode this worker's registration")?;
        let begin = || {
            let file = File::create_new(&path)?;
            file.lock()?;
            Ok((write_heartbeat(&file, &info)?, file))
        };
        let (last, file) = begin().map_err(|error: io::Error| write_failed(&path, &error))?;
        let heartbeat = Arc::new(Mutex::new(Heartbeat { last, grace_until: Instant::now() }));
        let (_stop_heartbeats, stopped) = mpsc::channel();
        let registration = Self { dir: dir.to_owned(), id, lease, heartbeat: heartbeat.clone(), _stop_heartbeats };
        // The heartbeats get their own thread, so that no busy task can make us look dead.
        let thread = std::thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(lease / HEARTBEATS_PER_LEASE) == Err(mpsc::RecvTimeoutError::Timeout) {
                let written = write_heartbeat(&file, &info)
                    .inspect_err(|error| tracing::warn!(%error, "cannot write a heartbeat"));
                let Ok(last) = written else { continue };
                let mut heartbeat = heartbeat.lock().unwrap_or_else(PoisonError::into_inner);
                if std::mem::replace(&mut heartbeat.last, last).1.elapsed() > lease / 2 {
                    heartbeat.grace_until = Instant::now() + lease / 2;
                }
            }
        });
        thread.or_environment(|| "cannot start a thread")?;
        registration.check_locks().map(|()| registration)
    }

    /// Refuses to share the directory with another host that cannot see our locks, since one guards `sweep.json`.
    fn check_locks(&self) -> Result<()> {
        let Some(option) = file_system::keeps_locks_local(&self.dir) else { return Ok(()) };
        let is_elsewhere = |id: &String| {
            read_info(&self.dir, id).is_some_and(|(info, _)| info.machine != machine())
                && self.liveness_of(id) == Liveness::Alive
        };
        workers(&self.dir).find(is_elsewhere).map_or(Ok(()), |other| {
            let dir = self.dir.display();
            Err(Error::usage(format!("{other} works in {dir} too, but `{option}` keeps each host's locks to itself"))
                .with_mend("mount it with locks that all hosts share, or give each its own --out and a --shard"))
        })
    }

    /// Returns the time by the file system's clock, or `None` while our own heartbeats are late or were just now.
    pub(super) fn now(&self) -> Option<SystemTime> {
        let Heartbeat { last: (file_time, own_time), grace_until } =
            *self.heartbeat.lock().unwrap_or_else(PoisonError::into_inner);
        (own_time.elapsed() < self.lease / 2 && Instant::now() >= grace_until).then(|| file_time + own_time.elapsed())
    }

    pub(super) fn liveness_of(&self, id: &str) -> Liveness {
        // Our own file is never opened again: where locks belong to a process, closing it would release our lock.
        if id == self.id { Liveness::Alive } else { liveness(&self.dir, id, self.now()) }
    }
}

impl Drop for WorkerRegistration {
    fn drop(&mut self) {
        let path = self.dir.join(WORKERS).join(&self.id);
        log_failed_removal(&path, fs::remove_file(&path));
    }
}

/// Whether any worker on `dir` is alive, for a process that is not one itself.
pub fn has_live_worker(dir: &Path) -> bool {
    workers(dir).any(|id| liveness(dir, &id, Some(SystemTime::now())) == Liveness::Alive)
}

fn workers(dir: &Path) -> impl Iterator<Item = String> {
    let entries = dir.join(WORKERS).read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

fn liveness(dir: &Path, id: &str, now: Option<SystemTime>) -> Liveness {
    let Some((info, file)) = read_info(dir, id) else { return Liveness::Silent };
    if info.machine == machine() && !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
        return Liveness::Dead;
    }
    let last_heartbeat = file.metadata().and_then(|file| file.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    let silence = now.and_then(|now| now.duration_since(last_heartbeat).ok()).unwrap_or_default();
    if silence > info.lease { Liveness::Silent } else { Liveness::Alive }
}

fn read_info(dir: &Path, id: &str) -> Option<(WorkerInfo, File)> {
    let path = dir.join(WORKERS).join(text::file_name(id));
    // The file is opened each time, because that makes a network file system ask its server again.
    let file = File::open(path.symlink_metadata().ok()?.is_file().then_some(&path)?).ok()?;
    Some((serde_json::from_reader(io::BufReader::new((&file).take(4096))).ok()?, file))
}

fn write_heartbeat(file: &File, info: &[u8]) -> io::Result<(SystemTime, Instant)> {
    file.write_all_at(info, 0)?;
    file.sync_data()?;
    Ok((file.metadata()?.modified()?, Instant::now()))
}

fn host_name() -> String {
    text::head(&nix::unistd::gethostname().unwrap_or_default().to_string_lossy(), 40)
}

fn machine() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{}/{}", host_name(), boot.trim())
}
