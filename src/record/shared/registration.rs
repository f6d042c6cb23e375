//! Who works on a directory. Each worker keeps a file in `.workers/` locked, and writes to it to show that it lives.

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
use crate::record::files::write_failed;

pub const DEFAULT_LEASE: Duration = Duration::from_secs(60);
const WORKERS: &str = ".workers";
const BEATS_IN_A_LEASE: u32 = 6;

#[derive(Serialize, Deserialize)]
struct WorkerInfo {
    /// One kernel, under one host name.
    machine: String,
    #[serde(with = "seconds")]
    lease: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Alive,
    /// It has not been heard of for its lease, and may yet write.
    Silent,
    /// Our own kernel says so.
    Dead,
}

/// This process, as a worker, until it is dropped.
pub struct WorkerRegistration {
    pub dir: PathBuf,
    pub(super) id: String,
    pub(super) lease: Duration,
    pulse: Arc<Mutex<Heartbeat>>,
    /// Dropping it ends the beats.
    _beating: mpsc::Sender<()>,
}

struct Heartbeat {
    /// The last beat by the file system's clock, so that the hosts' clocks need not agree, and by ours.
    last: (SystemTime, Instant),
    /// After we were held up, so perhaps were all. They get until then to be heard again.
    doubts_until: Instant,
}

impl WorkerRegistration {
    /// Others take over our work once they have not heard of us for `lease`. Refuses an unfit file system.
    pub fn join(dir: &Path, lease: Duration) -> Result<Self> {
        let folder = dir.join(WORKERS);
        fs::create_dir_all(&folder).map_err(|error| write_failed(&folder, &error))?;
        let id = format!("{}-{}-{:08x}", text::file_name(&host_name()), std::process::id(), rand::random::<u32>());
        file_system::check(&folder.join(format!(".probe-{id}")))?;
        let path = folder.join(&id);
        let card =
            serde_json::to_vec(&WorkerInfo { machine: machine(), lease }).or_environment(|| "cannot describe us")?;
        let begin = || {
            let file = File::create_new(&path)?;
            file.lock()?;
            Ok((beat(&file, &card)?, file))
        };
        let (last, file) = begin().map_err(|error: io::Error| write_failed(&path, &error))?;
        let pulse = Arc::new(Mutex::new(Heartbeat { last, doubts_until: Instant::now() }));
        let (_beating, ended) = mpsc::channel();
        let registration = Self { dir: dir.to_owned(), id, lease, pulse: pulse.clone(), _beating };
        // A thread, so that no busy task can make us look dead.
        let beats = std::thread::Builder::new().spawn(move || {
            while ended.recv_timeout(lease / BEATS_IN_A_LEASE) == Err(mpsc::RecvTimeoutError::Timeout) {
                let Ok(last) = beat(&file, &card) else { continue };
                let mut pulse = pulse.lock().unwrap_or_else(PoisonError::into_inner);
                if std::mem::replace(&mut pulse.last, last).1.elapsed() > lease / 2 {
                    pulse.doubts_until = Instant::now() + lease / 2;
                }
            }
        });
        beats.or_environment(|| "cannot start a thread")?;
        registration.check_locks().map(|()| registration)
    }

    /// `sweep.json` is changed under a lock, which all hosts must see.
    fn check_locks(&self) -> Result<()> {
        let Some(option) = file_system::keeps_locks_local(&self.dir) else { return Ok(()) };
        let is_elsewhere = |id: &String| {
            read(&self.dir, id).is_some_and(|(card, _)| card.machine != machine()) && self.life_of(id) == Life::Alive
        };
        workers(&self.dir).find(is_elsewhere).map_or(Ok(()), |other| {
            let dir = self.dir.display();
            Err(Error::usage(format!("{other} works in {dir} too, but `{option}` keeps each host's locks to itself"))
                .with_mend("mount it with locks that all hosts share, or give each its own --out and a --shard"))
        })
    }

    /// By the file system's clock. `None` while our own beats are in doubt.
    pub(super) fn now(&self) -> Option<SystemTime> {
        let Heartbeat { last: (theirs, ours), doubts_until } =
            *self.pulse.lock().unwrap_or_else(PoisonError::into_inner);
        (ours.elapsed() < self.lease / 2 && Instant::now() >= doubts_until).then(|| theirs + ours.elapsed())
    }

    pub(super) fn life_of(&self, id: &str) -> Life {
        // Where locks belong to a process, closing our own file would release ours.
        if id == self.id { Life::Alive } else { life(&self.dir, id, self.now()) }
    }
}

impl Drop for WorkerRegistration {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.dir.join(WORKERS).join(&self.id));
    }
}

/// For a reader: whether any worker lives.
pub fn is_attended(dir: &Path) -> bool {
    workers(dir).any(|id| life(dir, &id, Some(SystemTime::now())) == Life::Alive)
}

fn workers(dir: &Path) -> impl Iterator<Item = String> {
    let entries = dir.join(WORKERS).read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

fn life(dir: &Path, id: &str, now: Option<SystemTime>) -> Life {
    let Some((card, file)) = read(dir, id) else { return Life::Silent };
    if card.machine == machine() && !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
        return Life::Dead;
    }
    let heard = file.metadata().and_then(|file| file.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    let silence = now.and_then(|now| now.duration_since(heard).ok()).unwrap_or_default();
    if silence > card.lease { Life::Silent } else { Life::Alive }
}

fn read(dir: &Path, id: &str) -> Option<(WorkerInfo, File)> {
    let path = dir.join(WORKERS).join(text::file_name(id));
    // Opening is also what makes a network file system ask its server again.
    let file = File::open(path.symlink_metadata().ok()?.is_file().then_some(&path)?).ok()?;
    Some((serde_json::from_reader(io::BufReader::new((&file).take(4096))).ok()?, file))
}

fn beat(file: &File, card: &[u8]) -> io::Result<(SystemTime, Instant)> {
    file.write_all_at(card, 0)?;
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
