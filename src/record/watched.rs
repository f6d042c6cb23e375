//! Looks at the agent's solution without reading its contents, to tell whether it has changed.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, MetadataExt};

use super::untrusted::{Next, WalkEntry, can_be_in_solution, open, walk};
use super::worktree;
use crate::domain::{Repository, Version};

/// A hash of a solution's metadata, which changes whenever the solution does.
pub type Stamp = u64;

/// The solution `name` in `workspace`.
pub struct WatchedSolution {
    pub workspace: PathBuf,
    pub name: String,
    /// The seed, if the solution is a checkout. What git would ignore there is not looked at.
    pub repository: Option<Arc<Repository>>,
}

impl WatchedSolution {
    pub fn stamp(&self) -> Stamp {
        let mut hasher = DefaultHasher::new();
        let state = |file: &Metadata| (file.ino(), file.size(), file.ctime(), file.ctime_nsec());
        let Ok(folder) = open(&self.workspace) else { return 0 };
        match (folder.open_dir_nofollow(&self.name), folder.symlink_metadata(&self.name)) {
            (Ok(solution), _) => self.walk(&solution, &mut |entry| {
                // A folder's own state also changes with the ignored files in it.
                (entry.name, (!entry.metadata.is_dir()).then(|| state(entry.metadata))).hash(&mut hasher);
                Next::Enter
            }),
            (_, Ok(file)) => state(&file).hash(&mut hasher),
            _ => {}
        }
        hasher.finish()
    }

    /// Returns the folders whose files may be part of a version, by their paths below the solution.
    pub fn folders(&self) -> BTreeSet<PathBuf> {
        let mut folders = BTreeSet::from([PathBuf::new()]);
        if let Ok(solution) = open(&self.workspace).and_then(|folder| folder.open_dir_nofollow(&self.name)) {
            self.walk(&solution, &mut |entry| {
                folders.extend(entry.metadata.is_dir().then(|| entry.path.to_owned()));
                Next::Enter
            });
        }
        folders
    }

    /// Calls `visit` with a descriptor of each of its folders, up to `max_folders` of them.
    pub fn visit_folders(&self, max_folders: usize, mut visit: impl FnMut(BorrowedFd)) {
        let Ok(solution) = open(&self.workspace).and_then(|folder| folder.open_dir_nofollow(&self.name)) else {
            return;
        };
        visit(solution.as_fd());
        let mut folders = 1;
        self.walk(&solution, &mut |entry| {
            if folders >= max_folders {
                return Next::Stop;
            }
            if let Some(Ok(inner)) = entry.metadata.is_dir().then(|| entry.parent.open_dir_nofollow(entry.name)) {
                folders += 1;
                visit(inner.as_fd());
            }
            Next::Enter
        });
    }

    /// Visits what may be part of a version, up to a solution's limit.
    fn walk(&self, solution: &Dir, visit: &mut dyn FnMut(&WalkEntry) -> Next) {
        if let Some(repository) = &self.repository {
            worktree::walk(solution, repository, visit);
            return;
        }
        let mut seen = 0;
        walk(solution, &mut |entry| match can_be_in_solution(entry) {
            false => Next::Skip,
            true if seen > Version::MAX_FILES => Next::Stop,
            true => {
                seen += 1;
                visit(entry)
            }
        });
    }
}
