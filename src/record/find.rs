//! Finds the runs and sweeps below some directories.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::recognise::is_run;
use super::{regrade, sweep};
use crate::domain::{Context, Error, Result};

/// The folders that a search found. Each list is ordered by the directories given, and then by name.
#[derive(Debug, Default)]
pub struct FoundRecords {
    pub runs: Vec<PathBuf>,
    /// The folders that hold a sweep's record.
    pub sweeps: Vec<PathBuf>,
    /// The folders that could not be listed, and why.
    pub unreadable: Vec<(PathBuf, String)>,
}

impl FoundRecords {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.sweeps.is_empty()
    }
}

/// Finds the runs and sweeps at or below `dirs`. It skips dot folders, and counts a folder that it reaches twice once.
/// It never looks inside a run, since the agent could have written a run of its own there.
///
/// It refuses a directory that an unfinished regrade has left incomplete, and names the runs that are missing.
pub fn find(dirs: &[PathBuf]) -> Result<FoundRecords> {
    or_none_found(dirs, walk(dirs, |_| true)?)
}

/// Works like [`find`] on a directory that may hold no record yet.
pub fn find_any(dir: &Path) -> Result<FoundRecords> {
    walk(&[dir.to_owned()], |_| true)
}

/// Works like [`find`] on a stranger's directories: a link to a folder outside them is listed as unreadable.
pub fn find_within(dirs: &[PathBuf]) -> Result<FoundRecords> {
    or_none_found(dirs, find_any_within(dirs)?)
}

/// Works like [`find_within`] on directories that may hold no record.
pub fn find_any_within(dirs: &[PathBuf]) -> Result<FoundRecords> {
    let roots: Vec<_> = dirs.iter().flat_map(|dir| dir.canonicalize()).collect();
    let is_within = |link: &Path| link.canonicalize().is_ok_and(|real| roots.iter().any(|root| real.starts_with(root)));
    walk(dirs, is_within)
}

/// Whether `dir` holds anything but dot files. A directory that cannot be listed holds nothing.
pub fn has_visible_entries(dir: &Path) -> bool {
    dir.read_dir().is_ok_and(|entries| entries.flatten().any(|entry| is_visible(&entry)))
}

pub(super) fn is_visible(entry: &fs::DirEntry) -> bool {
    !entry.file_name().as_encoded_bytes().starts_with(b".")
}

fn walk(dirs: &[PathBuf], may_follow: impl Fn(&Path) -> bool) -> Result<FoundRecords> {
    let (mut found, mut seen) = (FoundRecords::default(), HashSet::new());
    for dir in dirs {
        fs::read_dir(dir).or_usage(|| format!("cannot read the directory {}", dir.display()))?;
        let real = dir.canonicalize().unwrap_or_default();
        for above in real.ancestors().skip(1) {
            regrade::check_whole(above, real.strip_prefix(above).unwrap_or(&real))?;
        }
        let mut pending = vec![dir.clone()];
        while let Some(folder) = pending.pop() {
            let Ok(metadata) = folder.metadata() else { continue };
            if !metadata.is_dir() || !seen.insert((metadata.dev(), metadata.ino())) {
                continue;
            }
            if folder.is_symlink() && !may_follow(&folder) {
                found.unreadable.push((folder, "it is a link that leads outside the directory".into()));
                continue;
            }
            regrade::check_whole(&folder, Path::new(""))?;
            if sweep::is_at(&folder) {
                found.sweeps.push(folder.clone());
            } else if is_run(&folder) {
                found.runs.push(folder);
                continue;
            }
            match children(&folder) {
                Ok(children) => pending.extend(children.into_iter().rev()),
                Err(error) => found.unreadable.push((folder, error.to_string())),
            }
        }
    }
    Ok(found)
}

fn or_none_found(dirs: &[PathBuf], found: FoundRecords) -> Result<FoundRecords> {
    if found.is_empty() {
        let names: Vec<_> = dirs.iter().map(|dir| dir.display().to_string()).collect();
        return Err(Error::usage(format!("there is no run in {}", names.join(", ")))
            .with_mend("give a run directory, a folder of them, or the --out of a sweep"));
    }
    Ok(found)
}

fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut children = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if is_visible(&entry) && !entry.file_type()?.is_file() {
            children.push(entry.path());
        }
    }
    children.sort();
    Ok(children)
}
