//! Stores and loads a run's solutions and verdicts: `checkpoints/`, `confirmation/` and the best solution.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::files::{log_failed_removal, read_plain, replace_json, write_failed};
use super::{name, read_version};
use crate::domain::{Context, Error, Result, SolutionKind, Verdict, Version};

pub struct Solutions<'a> {
    dir: &'a Path,
    shape: &'a SolutionKind,
}

impl<'a> Solutions<'a> {
    pub fn new(dir: &'a Path, shape: &'a SolutionKind) -> Self {
        Self { dir, shape }
    }

    fn folder(&self, checkpoint: u32) -> PathBuf {
        self.dir.join(name::CHECKPOINTS).join(format!("{checkpoint:04}"))
    }

    /// Stores a checkpoint's solution. It replaces whatever a dead runner left under that number, which no event names.
    pub fn store(&self, checkpoint: u32, version: &Version) -> Result<()> {
        let folder = self.folder(checkpoint);
        log_failed_removal(&folder, fs::remove_dir_all(&folder));
        let stored = self.write(&folder.join(self.shape.name("solution")), version);
        stored.inspect_err(|_| log_failed_removal(&folder, fs::remove_dir_all(&folder)))
    }

    /// Loads a checkpoint's solution, and refuses it unless it has the hash that was captured.
    pub fn load(&self, checkpoint: u32, sha256: &str) -> Result<Version> {
        let version = self.read(checkpoint)?;
        if version.sha256() != sha256 {
            return Err(Error::environment(format!(
                "{} has changed since it was stored",
                self.folder(checkpoint).display()
            )));
        }
        Ok(version)
    }

    fn read(&self, checkpoint: u32) -> Result<Version> {
        let folder = self.folder(checkpoint);
        let version = read_version(&folder, &self.shape.name("solution"), self.shape);
        version
            .and_then(|version| version.ok_or("it is missing".into()))
            .or_environment(|| format!("cannot read the solution in {}", folder.display()))
    }

    pub fn store_verdict(&self, checkpoint: u32, verdict: &Verdict, log: &[u8]) -> Result<()> {
        store_scoring(&self.folder(checkpoint), verdict, log)
    }

    pub fn load_verdict(&self, checkpoint: u32) -> Option<Verdict> {
        serde_json::from_slice(&fs::read(self.folder(checkpoint).join(name::VERDICT)).ok()?).ok()
    }

    /// Returns the scorer's log of a check against the target, or nothing if it is gone.
    pub fn load_target_log(&self, checkpoint: u32) -> Vec<u8> {
        load_log(&self.dir.join(target_folder(checkpoint)))
    }

    /// Returns the scorer's log of a checkpoint, or nothing if it is gone.
    pub fn load_log(&self, checkpoint: u32) -> Vec<u8> {
        load_log(&self.folder(checkpoint))
    }

    /// Stores a verdict from a fresh container in `folder`, which [`confirmation_folder`] or [`recheck_folder`] gives.
    pub fn store_confirmation(&self, folder: &str, verdict: &Verdict, log: &[u8]) -> Result<()> {
        store_scoring(&self.dir.join(folder), verdict, log)
    }

    /// Stores the verdict of a Harbor task's tests, and returns the folder that holds it.
    pub fn store_verification(&self, verdict: &Verdict, log: &[u8]) -> Result<PathBuf> {
        let folder = self.dir.join(name::VERIFIER);
        store_scoring(&folder, verdict, log).map(|()| folder)
    }

    /// Copies a checkpoint's solution to `best` in the run directory.
    pub fn publish_best(&self, checkpoint: u32) -> Result<()> {
        let path = self.dir.join(self.shape.name("best"));
        let version = self.read(checkpoint)?;
        if path.is_dir() || path.is_symlink() {
            log_failed_removal(&path, fs::remove_dir_all(&path));
        }
        self.write(&path, &version)
    }

    /// Copies a checkpoint's solution to `path`.
    pub fn copy_to(&self, checkpoint: u32, path: &Path) -> Result<()> {
        self.write(path, &self.read(checkpoint)?)
    }

    /// Writes a version as the file or folder at `path`.
    pub fn write(&self, path: &Path, version: &Version) -> Result<()> {
        let write = || -> io::Result<()> {
            if *self.shape == SolutionKind::Folder {
                fs::create_dir_all(path)?;
            }
            for file in version.files() {
                let path = if file.name.is_empty() { path.to_owned() } else { path.join(&file.name) };
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                let mode = if file.executable { 0o755 } else { 0o644 };
                OpenOptions::new()
                    .write(true)
                    .create(true)
                    .truncate(true)
                    .mode(mode)
                    .open(path)?
                    .write_all(&file.bytes)?;
            }
            Ok(())
        };
        write().map_err(|error| write_failed(path, &error))
    }
}

fn load_log(folder: &Path) -> Vec<u8> {
    read_plain(folder, name::SCORER_LOG).ok().flatten().unwrap_or_default().into()
}

fn store_scoring(folder: &Path, verdict: &Verdict, log: &[u8]) -> Result<()> {
    let written = fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(name::SCORER_LOG), log));
    written.map_err(|error| write_failed(folder, &error))?;
    replace_json(&folder.join(name::VERDICT), verdict)
}

/// Returns the folder, within a run whose best checkpoint is `best`, that holds the confirmation of `checkpoint`.
pub fn confirmation_folder(checkpoint: u32, best: Option<u32>) -> String {
    match checkpoint {
        _ if Some(checkpoint) == best => name::CONFIRMATION.to_owned(),
        0 => format!("{}/seed", name::CONFIRMATION),
        // An invalid submission is confirmed although it is not the best.
        _ if best.is_none() => name::CONFIRMATION.to_owned(),
        _ => format!("{}/{checkpoint:04}", name::CONFIRMATION),
    }
}

/// Returns the folder, within a run, that holds the scoring of `checkpoint` on the public files in a fresh container.
pub fn recheck_folder(checkpoint: u32) -> String {
    format!("{}/{checkpoint:04}-public", name::CONFIRMATION)
}

/// Returns the folder, within a run, that holds the check of `checkpoint` against the target.
pub fn target_folder(checkpoint: u32) -> String {
    format!("{}/{checkpoint:04}-target", name::CONFIRMATION)
}
