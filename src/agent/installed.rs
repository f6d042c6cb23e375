//! A CLI that no registry offers: the user's own install, a folder of files with a launcher script.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::fetch::{CliSource, cached_hash};
use crate::domain::{CliFiles, Context, Error, Result, cache_dir};
use crate::task;

const MAX_ENTRIES: usize = 20_000;

/// The layout of a CLI that the user has installed.
pub struct Installation {
    /// The CLI's name, as `--agent` spells it.
    pub name: &'static str,
    pub launcher: &'static str,
    /// The files that mark the launcher's folder as the CLI's own. Without them only the launcher is used, so that no
    /// unrelated folder is copied into a container.
    pub companions: &'static [&'static str],
}

impl Installation {
    /// Returns the launcher's path, with links resolved.
    pub fn find(&self, source: &CliSource) -> Result<PathBuf> {
        let Self { name, launcher, .. } = self;
        let refused = |cause: String| {
            Error::usage(cause).with_mend(format!("install {launcher}, or give --agent-path that file or its folder"))
        };
        let is_program =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        let path = match source {
            CliSource::Version(_) => {
                return Err(refused(format!("--agent-version cannot apply, because {name} cannot be fetched")));
            }
            CliSource::Path(path) => {
                let path = if path.is_dir() { path.join(launcher) } else { path.clone() };
                let cause = format!("--agent-path: {} is not an executable file", path.display());
                Some(path).filter(is_program).ok_or_else(|| refused(cause))?
            }
            CliSource::Pinned => {
                let folders = std::env::var_os("PATH").unwrap_or_default();
                let usual = std::env::home_dir().map(|home| home.join(".local/bin"));
                let mut candidates = std::env::split_paths(&folders).chain(usual).map(|folder| folder.join(launcher));
                candidates
                    .find(is_program)
                    .ok_or_else(|| refused(format!("{launcher} is not on PATH or in ~/.local/bin")))?
            }
        };
        path.canonicalize().or_usage(|| format!("cannot read {}", path.display()))
    }

    /// Lists and hashes the CLI's files. The hash covers them all, since a launcher stays the same from release to
    /// release.
    pub fn describe(&self, source: &CliSource) -> Result<CliFiles> {
        let launcher = self.find(source)?;
        let mut files = vec![(self.launcher.to_owned(), launcher.clone())];
        if self.companions.iter().all(|name| launcher.with_file_name(name).is_file()) {
            let others = files_below(launcher.parent().unwrap_or(&launcher))?;
            files.extend(others.into_iter().filter(|(name, _)| name != self.launcher));
        }
        let hash = || {
            let mut hasher = Sha256::new();
            for (name, path) in &files {
                let digest = task::hash::of_file(path).map_err(|error| io::Error::other(format!("{name}: {error}")))?;
                hasher.update(format!("{digest} {name}\0"));
            }
            Ok(hex::encode(hasher.finalize()))
        };
        let sha256 = cached_hash(&files, cache_dir().ok().as_deref(), hash)
            .or_usage(|| format!("cannot read the files of {}", launcher.display()))?;
        Ok(CliFiles { files, version: None, sha256, needs_bash: true, is_scripts: true })
    }
}

/// Lists the files below `folder`, each with its relative name. A link counts only if it leads to a file within
/// `folder`.
fn files_below(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for (count, found) in walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().enumerate() {
        if count == MAX_ENTRIES {
            return Err(Error::usage(format!("{} holds more than {MAX_ENTRIES} files", folder.display()))
                .with_mend("give --agent-path a folder that holds only the CLI"));
        }
        let path = found.or_usage(|| format!("cannot read {}", folder.display()))?.into_path();
        let real = path.canonicalize().ok().filter(|real| real.starts_with(folder) && real.is_file());
        files.extend(path.strip_prefix(folder).ok().and_then(Path::to_str).map(str::to_owned).zip(real));
    }
    Ok(files)
}
