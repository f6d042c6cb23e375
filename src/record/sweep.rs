//! `sweep.json` holds a sweep's plan and what its workers share. The trials' directories hold everything else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::{replace_json, write_failed};
use super::recognise;
use crate::domain::{Context, Error, FORMAT_VERSION, References, Result, Shard, Verdict, markers};

pub const FILE: &str = "sweep.json";
const LOCK: &str = ".sweep.lock";
/// How long to wait for the lock. A worker holds it for a moment, so one that holds it for this long is frozen.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepRecord {
    pub format_version: u32,
    pub repeats: u32,
    /// The tasks, by the name of their folder.
    pub tasks: BTreeMap<String, SweepTask>,
    /// The agents, by the name of their folder.
    pub agents: BTreeMap<String, SweepAgent>,
    /// For each CLI whose account has met a usage limit, the time when it ends.
    pub gates: BTreeMap<String, Timestamp>,
    /// The parts of the sweep that ran here, if `--shard` ever split it.
    pub shards: BTreeSet<Shard>,
    /// The reference scores that the sweep's file named when it last ran.
    #[serde(skip_serializing_if = "References::is_empty")]
    pub references: References,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepTask {
    pub name: String,
    pub hash: String,
    /// The seed's verdict, scored as a confirmation is.
    pub seed: Option<Verdict>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepAgent {
    pub name: String,
    /// The model's name in the sweep's file, which may be an alias.
    pub model: Option<String>,
    /// The model that first answered to that name.
    pub pinned_model: Option<String>,
}

impl SweepRecord {
    /// Reads the record in `dir`. Returns `None` if `dir` is not a sweep.
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        if !is_at(dir) || !path.is_file() {
            return Ok(None);
        }
        let cannot = || format!("cannot read {}", path.display());
        let bytes = fs::read(&path).or_usage(cannot)?;
        let record: Self = serde_json::from_slice(&bytes).or_usage(cannot)?;
        if record.format_version > FORMAT_VERSION {
            return Err(Error::usage(format!("{} has format {}", path.display(), record.format_version))
                .with_mend("use a later sandbox"));
        }
        if !markers::is_sweep_record(&bytes) {
            return Err(Error::usage(format!("{}: it is not a sweep's record", cannot())));
        }
        Ok(Some(record))
    }

    /// Returns a trial's position in this sweep's [`ShardOrder`].
    pub fn position_of(&self, task: &str, agent: &str, repeat: u32) -> u64 {
        ShardOrder::new(self.tasks.keys(), self.agents.keys()).position_of(task, agent, repeat)
    }

    /// Lists the repeats that are meant to run in this directory, which holds only its own shards.
    pub fn repeats_here(&self, task: &str, agent: &str) -> impl Iterator<Item = u32> {
        let is_here =
            move |repeat: &u32| self.shards.iter().any(|shard| shard.takes(self.position_of(task, agent, *repeat)));
        (1..=self.repeats).filter(move |repeat| self.shards.is_empty() || is_here(repeat))
    }

    /// Applies `change` to the current record while other workers are locked out, and returns the result.
    pub fn update(dir: &Path, change: impl FnOnce(&mut Self)) -> Result<Self> {
        if dir.join(FILE).symlink_metadata().is_ok() && !is_at(dir) {
            return Err(Error::usage(format!("{} is not a sweep's record", dir.join(FILE).display()))
                .with_mend("move it, or give another --out"));
        }
        let path = dir.join(LOCK);
        let lock = fs::create_dir_all(dir).and_then(|()| File::create(&path));
        let _lock = lock.and_then(wait_for_lock).map_err(|error| write_failed(&path, &error))?;
        let before = Self::read(dir)?;
        let mut record = Self { format_version: FORMAT_VERSION, ..before.clone().unwrap_or_default() };
        change(&mut record);
        if before.as_ref() != Some(&record) {
            replace_json(&dir.join(FILE), &record)?;
        }
        Ok(record)
    }
}

/// Whether `dir` holds a sweep's record, which may be damaged. A user's file of that name is none.
pub(super) fn is_at(dir: &Path) -> bool {
    recognise::is_record(&dir.join(FILE), markers::is_sweep_record, LOCK)
}

/// The order in which `--shard` deals out a sweep's trials. It follows the sorted names of the tasks' and the agents'
/// folders, so that reordering the sweep's file moves no trial.
pub struct ShardOrder<'a> {
    tasks: Vec<&'a String>,
    agents: Vec<&'a String>,
}

impl<'a> ShardOrder<'a> {
    pub fn new(tasks: impl Iterator<Item = &'a String>, agents: impl Iterator<Item = &'a String>) -> Self {
        let mut order = Self { tasks: tasks.collect(), agents: agents.collect() };
        order.tasks.sort_unstable();
        order.agents.sort_unstable();
        order
    }

    /// Returns a trial's position in the order. The task and the agent are named by their folders.
    pub fn position_of(&self, task: &str, agent: &str, repeat: u32) -> u64 {
        let rank = |all: &[&String], name: &str| (all.partition_point(|other| other.as_str() < name), all.len());
        Shard::position_of(rank(&self.tasks, task), rank(&self.agents, agent), repeat)
    }
}

/// Lists the repeats that exist in the folder of one task and one agent.
pub fn stored_repeats(pair_dir: &Path) -> Vec<u32> {
    let entries = pair_dir.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Waits for the lock, and goes on without it after [`LOCK_TIMEOUT`].
fn wait_for_lock(lock: File) -> io::Result<File> {
    let began = Instant::now();
    loop {
        match lock.try_lock() {
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(2))
            }
            Err(TryLockError::WouldBlock) => {
                tracing::warn!("another worker does not release {LOCK}, so this one goes on without the lock");
                return Ok(lock);
            }
            Ok(()) => return Ok(lock),
        }
    }
}
