//! `sweep.json`: what a sweep directory is meant to hold, and what its workers share. The trials hold all else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::{replace_json, write_failed};
use crate::domain::{Context, Error, FORMAT_VERSION, Result, Shard, Verdict};

pub const FILE: &str = "sweep.json";
const LOCK: &str = ".sweep.lock";
/// A worker holds the lock for a moment. One that holds it for so long is frozen, and must not hold up the rest.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepRecord {
    pub format_version: u32,
    pub repeats: u32,
    /// By the name of their folder, as are the agents.
    pub tasks: BTreeMap<String, SweepTask>,
    pub agents: BTreeMap<String, SweepAgent>,
    /// For each CLI whose account has met a usage limit, when that ends.
    pub gates: BTreeMap<String, Timestamp>,
    /// The parts of the sweep that ran here, if `--shard` ever split it.
    pub shards: BTreeSet<Shard>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepTask {
    pub name: String,
    pub hash: String,
    /// As a confirmation scores it.
    pub seed: Option<Verdict>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepAgent {
    pub name: String,
    /// As the sweep's file names it.
    pub model: Option<String>,
    /// The model that first answered to that name.
    pub pinned_model: Option<String>,
}

impl SweepRecord {
    /// `None` if `dir` is no sweep.
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        let cannot = || format!("cannot read {}", path.display());
        let record: Self = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes.or_usage(cannot)?).or_usage(cannot)?,
        };
        if record.format_version > FORMAT_VERSION {
            return Err(Error::usage(format!("{} has format {}", path.display(), record.format_version))
                .with_mend("use a later sandbox"));
        }
        Ok(Some(record))
    }

    /// By which `--shard` deals out a trial. The task and the agent are named by their folders.
    pub fn place_of(&self, task: &str, agent: &str, repeat: u32) -> u64 {
        fn among<T>(all: &BTreeMap<String, T>, name: &str) -> (usize, usize) {
            (all.keys().take_while(|other| other.as_str() < name).count(), all.len())
        }
        Shard::place_of(among(&self.tasks, task), among(&self.agents, agent), repeat)
    }

    /// The repeats that are meant to run in this directory.
    pub fn repeats_here(&self, task: &str, agent: &str) -> impl Iterator<Item = u32> {
        let is_here =
            move |repeat: &u32| self.shards.iter().any(|shard| shard.takes(self.place_of(task, agent, *repeat)));
        (1..=self.repeats).filter(move |repeat| self.shards.is_empty() || is_here(repeat))
    }

    /// Applies `change` to the record as it is now, with other workers locked out, and gives the result.
    pub fn update(dir: &Path, change: impl FnOnce(&mut Self)) -> Result<Self> {
        let path = dir.join(LOCK);
        let lock = fs::create_dir_all(dir).and_then(|()| File::create(&path));
        let _lock = lock.and_then(hold).map_err(|error| write_failed(&path, &error))?;
        let before = Self::read(dir)?;
        let mut record = Self { format_version: FORMAT_VERSION, ..before.clone().unwrap_or_default() };
        change(&mut record);
        if before.as_ref() != Some(&record) {
            replace_json(&dir.join(FILE), &record)?;
        }
        Ok(record)
    }
}

fn hold(lock: File) -> io::Result<File> {
    let began = Instant::now();
    loop {
        match lock.try_lock() {
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if began.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(2)),
            _ => return Ok(lock),
        }
    }
}
