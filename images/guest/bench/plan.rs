//! What the host tells the scorer of one scoring, as `key=value` records that each end with a NUL.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Default)]
pub struct Plan {
    pub guest: PathBuf,
    /// The path of `sandbox-run`.
    pub runner: PathBuf,
    /// The folder that lasts from one scoring to the next.
    pub build_folder: PathBuf,
    /// The folder of a repository's seed.
    pub seed: Option<PathBuf>,
    /// The folder of the version's files, which replace the seed's.
    pub version: PathBuf,
    /// The seed's files that the version lacks.
    pub deleted: BTreeSet<String>,
    pub protected: Vec<String>,
    /// The paths at which no step may make a file. One that ends in `.py` stands for each form of that module.
    pub reserved: BTreeSet<String>,
    /// Each step's name and shell line.
    pub steps: Vec<(String, String)>,
}

impl Plan {
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut plan = Self::default();
        for (key, value) in fs::read_to_string(path)?.split('\0').filter_map(|record| record.split_once('=')) {
            match key {
                "guest" => plan.guest = value.into(),
                "runner" => plan.runner = value.into(),
                "folder" => plan.build_folder = value.into(),
                "seed" => plan.seed = Some(value.into()),
                "version" => plan.version = value.into(),
                "deleted" => drop(plan.deleted.insert(value.into())),
                "protected" => plan.protected.push(value.into()),
                "reserved" => drop(plan.reserved.insert(value.into())),
                "build" | "test" | "bench" => plan.steps.push((key.into(), value.into())),
                _ => return Err(io::Error::other(format!("unknown key {key:?}"))),
            }
        }
        Ok(plan)
    }

    /// Returns the folder in which the steps run.
    pub fn checkout(&self) -> PathBuf {
        self.build_folder.join("solution")
    }

    /// Returns the folder for what tools cache, such as Go's compiled packages.
    pub fn cache(&self) -> PathBuf {
        self.build_folder.join("cache")
    }

    /// Returns the path from which `name` is copied, if the version has such a file or folder.
    pub fn source_of(&self, name: &str) -> Option<PathBuf> {
        let seed = self.seed.iter().filter(|_| !self.deleted.contains(name));
        [&self.version]
            .into_iter()
            .chain(seed)
            .map(|folder| folder.join(name))
            .find(|path| path.symlink_metadata().is_ok())
    }
}
