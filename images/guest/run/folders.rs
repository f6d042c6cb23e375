//! Opens the scorer's temporary folders to a program that runs as the solution's user, for as long as it runs.
//!
//! The program gets each temporary folder that its command names or runs in. It may add files there, and write those
//! that are named or empty. The scorer's other files there are read-only, since one may hold the expected output.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use super::links;
use crate::wire::{CANDIDATE_UID, SCORER_UID};

const STICKY: u32 = 0o1000;
const SEPARATORS: &[u8] = b" \t\n'\"`=:,;|&<>()[]{}@";

/// The folders that one program has been given.
pub struct SharedFolders<'a> {
    trees: BTreeSet<PathBuf>,
    /// Every client holds a shared lock on this file, so that the first and the last of them can be told.
    lock: &'a File,
}

impl<'a> SharedFolders<'a> {
    pub fn open(named: &BTreeSet<PathBuf>, lock: &'a File) -> io::Result<Self> {
        let is_first = lock.try_lock().is_ok();
        if !is_first {
            lock.lock_shared()?;
        }
        let trees: BTreeSet<PathBuf> = named.iter().filter_map(|path| tree_of(path)).collect();
        for root in links::scorers_roots().iter().filter(|root| trees.iter().any(|tree| tree.starts_with(root))) {
            if is_first {
                let others = fs::read_dir(root)?.flatten().map(|entry| entry.path());
                others.filter(|path| !trees.contains(path)).for_each(|path| change_own_mode(&path, 0o007, 0));
            }
            let holds_others = fs::read_dir(root)?.flatten().any(|entry| !named.contains(&entry.path()));
            change_own_mode(root, STICKY, 0o007 | if holds_others { STICKY } else { 0 });
        }
        for tree in &trees {
            share(tree, named);
        }
        lock.lock_shared()?;
        Ok(Self { trees, lock })
    }

    /// Closes the folders again, unless another program still runs.
    pub fn close(self) {
        if self.lock.try_lock().is_ok() {
            links::scorers_roots().iter().for_each(|root| change_own_mode(root, STICKY | 0o007, 0));
            self.trees.iter().for_each(|tree| unshare(tree));
        }
        // The agent can reach a folder in `/tmp`, and only its owner can remove the agent's links.
        self.trees.iter().for_each(|tree| drop(links::release(tree)));
    }
}

/// Returns the paths that `texts` may name, whole or as a part, and `directory`, to which they are relative.
pub fn named_paths<'a>(directory: &Path, texts: impl Iterator<Item = &'a OsString>) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::from([directory.to_owned()]);
    for text in texts.map(|text| text.as_bytes()) {
        for word in text.split(|byte| SEPARATORS.contains(byte)).chain([text]) {
            // A compiler's flag may have its path attached, as in `-I/tmp/work`.
            let word = if word.starts_with(b"-") { word.get(2..).unwrap_or_default() } else { word };
            paths.insert(normalised(&directory.join(OsStr::from_bytes(word))));
        }
    }
    paths
}

fn normalised(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, part| {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
        path
    })
}

/// Returns the entry of a temporary root that holds `path`, or the root if that is `path` and the scorer's own.
fn tree_of(path: &Path) -> Option<PathBuf> {
    let root = links::roots().into_iter().find(|root| path.starts_with(root))?;
    match path.strip_prefix(&root).ok()?.components().next() {
        Some(first) => Some(root.join(first)),
        None => links::scorers_roots().contains(&root).then_some(root),
    }
}

/// Opens `path` and all below it. Returns whether it holds something that the program must not replace.
fn share(path: &Path, named: &BTreeSet<PathBuf>) -> bool {
    let Some(found) = of_scoring(path) else { return false };
    if found.is_dir() {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let is_protected = entries.fold(false, |any, entry| share(&entry.path(), named) | any);
        change_own_mode(path, STICKY, 0o007 | if is_protected { STICKY } else { 0 });
        return is_protected;
    }
    let is_output = named.contains(path) || found.len() == 0;
    change_own_mode(path, 0, found.mode() >> 6 & if is_output { 0o7 } else { 0o5 });
    found.uid() == SCORER_UID && !is_output
}

/// Takes back the right to write. A sticky folder would also keep the scorer from overwriting the program's files.
fn unshare(path: &Path) {
    change_own_mode(path, STICKY | 0o002, 0);
    if of_scoring(path).is_some_and(|found| found.is_dir()) {
        fs::read_dir(path).into_iter().flatten().flatten().for_each(|entry| unshare(&entry.path()));
    }
}

fn of_scoring(path: &Path) -> Option<Metadata> {
    path.symlink_metadata().ok().filter(|found| [SCORER_UID, CANDIDATE_UID].contains(&found.uid()))
}

/// Clears and then sets bits of the mode, if the scorer owns `path`. A file that has gone meanwhile needs neither.
fn change_own_mode(path: &Path, cleared: u32, set: u32) {
    if let Some(found) = of_scoring(path).filter(|found| found.uid() == SCORER_UID && !found.is_symlink()) {
        let _ = fs::set_permissions(path, Permissions::from_mode(found.mode() & !cleared | set));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_in_shell_lines_flags_and_whole_words() {
        let texts = ["./a <in >'../out'", "-I/tmp/x", "--to=/tmp/y", "/tmp/with space"].map(OsString::from);
        let found = named_paths(Path::new("/tmp/w"), texts.iter());
        for path in ["/tmp/w", "/tmp/w/a", "/tmp/w/in", "/tmp/out", "/tmp/x", "/tmp/y", "/tmp/with space"] {
            assert!(found.contains(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn only_temporary_folders_are_shared() {
        let tree = |path: &str| tree_of(Path::new(path));
        assert_eq!(tree("/tmp/work/src/a.c"), Some("/tmp/work".into()));
        assert_eq!(tree("/var/lib/sandbox/scorer/tmp"), Some("/var/lib/sandbox/scorer/tmp".into()));
        for path in ["/tmp", "/eval/answers", "/var/lib/sandbox/scorer", "/var/lib/sandbox/scorer/imports"] {
            assert_eq!(tree(path), None, "{path}");
        }
    }
}
