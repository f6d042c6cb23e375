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

/// The hash and the sizes of what was installed, so that a later run need not hash it.
#[derive(Serialize, Deserialize)]
struct Receipt {
    sha256: String,
    sizes: Vec<u64>,
}

/// The cache's entry for one version of one CLI.
#[derive(Clone)]
pub struct CacheEntry {
    /// The folder that holds the lock, the scratch folders and `files`.
    pub dir: PathBuf,
    distribution: Distribution,
    version: String,
    arch: Arch,
}

/// The exclusive right to fill an entry, with a scratch folder for doing so.
pub struct EntryLock {
    // This field comes first, so that the folder is removed while the lock is still held.
    scratch: TempDir,
    _lock: File,
}

impl EntryLock {
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }
}

impl CacheEntry {
    pub fn new(cache: &Path, distribution: &Distribution, version: &str, arch: Arch) -> Self {
        let dir = cache.join("cli").join(format!("{}-{version}-{}", distribution.name, arch.name()));
        Self { dir, distribution: *distribution, version: version.to_owned(), arch }
    }

    /// Returns the installed files, unless one is missing or truncated, or the program lacks the pinned hash.
    pub fn installed(&self) -> Option<CliFiles> {
        let folder = self.dir.join("files");
        let receipt: Receipt = serde_json::from_slice(&fs::read(folder.join(RECEIPT)).ok()?).ok()?;
        let known = self.distribution.known_sha256(&self.version, self.arch);
        let is_intact = self.sizes(&folder).ok()? == receipt.sizes && known.is_none_or(|known| known == receipt.sha256);
        is_intact.then(|| self.describe(receipt.sha256))
    }

    /// Locks the entry, waiting until nobody else is filling it.
    pub async fn lock(&self, progress: &ProgressSink) -> Result<EntryLock> {
        let open = || File::options().create(true).append(true).open(self.dir.join("lock"));
        let lock = fs::create_dir_all(&self.dir).and_then(|()| open()).map_err(|error| self.unwritable(error))?;
        // The lock is polled, because a thread that is blocked on it could not be cancelled.
        let mut is_announced = false;
        while let Err(error) = lock.try_lock() {
            if let TryLockError::Error(error) = error {
                return Err(self.unwritable(error));
            }
            if !std::mem::replace(&mut is_announced, true) {
                progress(Progress::Detail("waiting for another run that is fetching it".to_owned()));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let entry = self.clone();
        blocking(move || {
            Ok(EntryLock { scratch: entry.fresh_scratch().map_err(|error| entry.unwritable(error))?, _lock: lock })
        })
        .await
    }

    /// Moves the unpacked files into place, replacing a damaged install.
    pub fn install(&self, lock: &EntryLock, unpacked: &Unpacked) -> Result<CliFiles> {
        let install = || -> io::Result<()> {
            let receipt = Receipt { sha256: unpacked.sha256.clone(), sizes: self.sizes(&unpacked.folder)? };
            fs::write(unpacked.folder.join(RECEIPT), serde_json::to_vec(&receipt)?)?;
            let folder = self.dir.join("files");
            if folder.exists() {
                fs::rename(&folder, lock.scratch().join("damaged"))?;
            }
            fs::rename(&unpacked.folder, folder)
        };
        install().map_err(|error| self.unwritable(error))?;
        Ok(self.describe(unpacked.sha256.clone()))
    }

    /// Makes a scratch folder, and removes those that killed processes left.
    fn fresh_scratch(&self) -> io::Result<TempDir> {
        for entry in self.dir.read_dir()?.flatten() {
            if entry.file_name().to_string_lossy().starts_with("scratch-") {
                // An orphaned download may still be writing there. If so, the next fetch tries again.
                if let Err(error) = fs::remove_dir_all(entry.path()) {
                    tracing::debug!(%error, "cannot remove {}", entry.path().display());
                }
            }
        }
        TempDir::with_prefix_in("scratch-", &self.dir)
    }

    fn sizes(&self, folder: &Path) -> io::Result<Vec<u64>> {
        self.distribution.files.iter().map(|name| Ok(folder.join(name).metadata()?.len())).collect()
    }

    fn describe(&self, sha256: String) -> CliFiles {
        let folder = self.dir.join("files");
        CliFiles {
            files: self.distribution.files.iter().map(|name| ((*name).to_owned(), folder.join(name))).collect(),
            version: Some(self.version.clone()),
            sha256,
            needs_bash: self.distribution.needs_bash,
            is_scripts: false,
        }
    }

    fn unwritable(&self, error: io::Error) -> Error {
        Error::environment(format!("cannot write to {}: {error}", self.dir.display()))
            .with_mend("free some space there, or set XDG_CACHE_HOME to a folder that you can write to")
    }
}
