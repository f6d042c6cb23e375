//! The cache of fetched CLIs: a folder for each version, which appears whole or not at all.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::blocking;
use super::distribution::{Arch, Distribution};
use super::unpack::Unpacked;
use crate::domain::{CliFiles, Error, Progress, ProgressSink, Result};

const RECEIPT: &str = "receipt.json";

/// What was installed, so that a later run need not hash it.
#[derive(Serialize, Deserialize)]
struct Receipt {
    sha256: String,
    sizes: Vec<u64>,
}

/// The place of one version of one CLI.
#[derive(Clone)]
pub struct Slot {
    /// Holds the lock, the scratch folders and `files`.
    pub home: PathBuf,
    distribution: Distribution,
    version: String,
    arch: Arch,
}

/// The sole right to fill a slot.
pub struct Claim {
    // First, so that it is removed while the lock is still held.
    scratch: TempDir,
    _lock: File,
}

impl Claim {
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }
}

impl Slot {
    pub fn new(cache: &Path, distribution: &Distribution, version: &str, arch: Arch) -> Self {
        let home = cache.join("cli").join(format!("{}-{version}-{}", distribution.name, arch.name()));
        Self { home, distribution: *distribution, version: version.to_owned(), arch }
    }

    /// None if a file is missing or cut short, or the program is not the pinned one.
    pub fn installed(&self) -> Option<CliFiles> {
        let folder = self.home.join("files");
        let receipt: Receipt = serde_json::from_slice(&fs::read(folder.join(RECEIPT)).ok()?).ok()?;
        let known = self.distribution.known_sha256(&self.version, self.arch);
        let whole = self.sizes(&folder).ok()? == receipt.sizes && known.is_none_or(|known| known == receipt.sha256);
        whole.then(|| self.describe(receipt.sha256))
    }

    /// Waits until nobody else is filling the slot.
    pub async fn claim(&self, progress: &ProgressSink) -> Result<Claim> {
        let open = || File::options().create(true).append(true).open(self.home.join("lock"));
        let lock = fs::create_dir_all(&self.home).and_then(|()| open()).map_err(|error| self.unwritable(error))?;
        // Polled, because a thread blocked on a lock could not be cancelled.
        let mut told = false;
        while let Err(error) = lock.try_lock() {
            if let TryLockError::Error(error) = error {
                return Err(self.unwritable(error));
            }
            if !std::mem::replace(&mut told, true) {
                progress(Progress::Detail("waiting for another run that is fetching it".to_owned()));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let slot = self.clone();
        blocking(move || {
            Ok(Claim { scratch: slot.fresh_scratch().map_err(|error| slot.unwritable(error))?, _lock: lock })
        })
        .await
    }

    pub fn install(&self, claim: &Claim, unpacked: &Unpacked) -> Result<CliFiles> {
        let install = || -> io::Result<()> {
            let receipt = Receipt { sha256: unpacked.sha256.clone(), sizes: self.sizes(&unpacked.folder)? };
            fs::write(unpacked.folder.join(RECEIPT), serde_json::to_vec(&receipt)?)?;
            let folder = self.home.join("files");
            if folder.exists() {
                fs::rename(&folder, claim.scratch().join("damaged"))?;
            }
            fs::rename(&unpacked.folder, folder)
        };
        install().map_err(|error| self.unwritable(error))?;
        Ok(self.describe(unpacked.sha256.clone()))
    }

    /// Also removes what a killed process left.
    fn fresh_scratch(&self) -> io::Result<TempDir> {
        for entry in self.home.read_dir()?.flatten() {
            if entry.file_name().to_string_lossy().starts_with("scratch-") {
                // Its orphaned download may still be writing there; the next fetch tries again.
                _ = fs::remove_dir_all(entry.path());
            }
        }
        TempDir::with_prefix_in("scratch-", &self.home)
    }

    fn sizes(&self, folder: &Path) -> io::Result<Vec<u64>> {
        self.distribution.files.iter().map(|name| Ok(folder.join(name).metadata()?.len())).collect()
    }

    fn describe(&self, sha256: String) -> CliFiles {
        let folder = self.home.join("files");
        CliFiles {
            files: self.distribution.files.iter().map(|name| ((*name).to_owned(), folder.join(name))).collect(),
            version: Some(self.version.clone()),
            sha256,
            needs_bash: self.distribution.needs_bash,
            is_scripts: false,
        }
    }

    fn unwritable(&self, error: io::Error) -> Error {
        Error::environment(format!("cannot write to {}: {error}", self.home.display()))
            .with_mend("make room there, or set XDG_CACHE_HOME to a folder that you can write to")
    }
}
