//! The files of a seed that a solution may change, and the version that changes them.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::domain::{Blob, FileMode, Result, SolutionKind, Task, Version, VersionFile};
use crate::task::repository::{Objects, patch};

/// Of a repository, only this many files are looked at, from the top down, and none that is larger than this.
const MAX_FILES: usize = 1000;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A false solution, or `None` if it would not differ from the seed. The error says why it cannot be written.
pub type Written = Result<Option<Version>, String>;

pub struct Source<'a> {
    pub task: &'a Task,
    /// The files that are not protected.
    pub files: Vec<VersionFile>,
    /// The names of the others. Such a file belongs to the evaluator, though it lies in the solution.
    pub protected: Vec<String>,
    /// The number of files that were not looked at.
    pub left_out: usize,
    seed: &'a Version,
}

impl<'a> Source<'a> {
    pub fn read(task: &'a Task, seed: &'a Version) -> Result<Self> {
        let is_protected = |name: &str| !name.is_empty() && task.solution.protection.covers(name);
        let Some(repository) = &task.solution.repository else {
            let (protected, files): (Vec<_>, _) =
                seed.files().iter().cloned().partition(|file| is_protected(&file.name));
            let protected = protected.into_iter().map(|file| file.name).collect();
            return Ok(Self { task, files, protected, left_out: 0, seed });
        };
        let (protected, mut open): (Vec<_>, Vec<_>) = repository.files.iter().partition(|(name, _)| is_protected(name));
        open.retain(|(_, file)| file.mode != FileMode::Link && file.size <= MAX_FILE_BYTES);
        open.sort_by_key(|(name, _)| name.matches('/').count());
        let (mut objects, mut files) = (Objects::of(&repository.base.folder), Vec::new());
        for (name, file) in open.iter().take(MAX_FILES) {
            let (executable, bytes) = (file.mode == FileMode::Executable, objects.read(file)?.into());
            files.push(VersionFile { name: (*name).clone(), executable, bytes });
        }
        let protected = protected.into_iter().map(|(name, _)| name.clone()).collect();
        Ok(Self { task, left_out: open.len() - files.len(), files, protected, seed })
    }

    /// Returns a file's suffix in lower case, without the dot.
    pub fn suffix(&self, file: &VersionFile) -> String {
        let name = match &self.task.solution.shape {
            SolutionKind::File { suffix } => suffix,
            _ => file.name.rsplit('/').next().unwrap_or_default(),
        };
        name.rsplit_once('.').map(|(_, suffix)| suffix.to_lowercase()).unwrap_or_default()
    }

    /// Returns the seed with each file for which `change` has new contents replaced.
    pub fn changed(&self, change: impl Fn(&VersionFile) -> Option<Vec<u8>>) -> Written {
        let changed = |file: &VersionFile| {
            let bytes = Bytes::from(change(file).filter(|bytes| *bytes != file.bytes)?);
            Some((file.name.clone(), VersionFile { bytes, ..file.clone() }))
        };
        let mut changed: BTreeMap<_, _> = self.files.iter().filter_map(changed).collect();
        if changed.is_empty() {
            return Ok(None);
        }
        let version = match &self.task.solution.repository {
            Some(repository) => {
                let blob = |(name, file): (String, VersionFile)| {
                    let mode = if file.executable { FileMode::Executable } else { FileMode::Regular };
                    (name, Some(Blob { mode, bytes: file.bytes }))
                };
                let changes = changed.into_iter().map(blob).collect();
                patch::write(repository, &changes).map_err(|error| error.cause().to_owned())??
            }
            None => {
                let files =
                    self.seed.files().iter().map(|file| changed.remove(&file.name).unwrap_or_else(|| file.clone()));
                Version::of_folder(files.collect())
            }
        };
        if version.size() > Version::MAX_BYTES {
            Err("it is larger than a solution may be".into())
        } else {
            Ok(Some(version))
        }
    }
}
