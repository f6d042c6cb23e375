//! `sweep.json`: what a sweep directory is meant to hold, and what its workers share. The trials hold all else.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::{replace_json, write_failed};
use crate::domain::{Context, Error, FORMAT_VERSION, Result, Verdict};

pub const FILE: &str = "sweep.json";
const LOCK: &str = ".sweep.lock";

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

    /// Applies `change` to the record as it is now, with other workers locked out, and gives the result.
    pub fn update(dir: &Path, change: impl FnOnce(&mut Self)) -> Result<Self> {
        let path = dir.join(LOCK);
        let lock = fs::create_dir_all(dir).and_then(|()| File::create(&path));
        let _lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(|error| write_failed(&path, &error))?;
        let before = Self::read(dir)?;
        let mut record = Self { format_version: FORMAT_VERSION, ..before.clone().unwrap_or_default() };
        change(&mut record);
        if before.as_ref() != Some(&record) {
            replace_json(&dir.join(FILE), &record)?;
        }
        Ok(record)
    }
}
