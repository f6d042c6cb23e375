//! Makes what a program left in the temporary folders safe for the scorer to read, and possible for it to remove.
//!
//! The scorer would follow a link with its own rights, and so could take a hidden answer for the program's output.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use crate::sys;
use crate::wire::{self, CANDIDATE_UID, SCORER_SCRATCH, SCORER_UID};

/// A link may lead into these folders of the image, as that of a virtual environment does.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr", "/bin", "/lib"];

/// Returns the scorer's own temporary and home folders.
pub fn scorers_roots() -> [PathBuf; 2] {
    ["tmp", "home"].map(|name| Path::new(SCORER_SCRATCH).join(name))
}

/// Returns every folder in which the scorer and a program can both have files.
pub fn roots() -> Vec<PathBuf> {
    scorers_roots().into_iter().chain(wire::TEMPORARY_FOLDERS.map(PathBuf::from)).collect()
}

/// Releases everything that the solution's user has in those folders.
pub fn release_all() -> io::Result<()> {
    let entries = roots().into_iter().flat_map(fs::read_dir).flatten().flatten();
    // The rest of `/tmp` is the agent's or the image's, unless it is a second name of a file elsewhere.
    let is_ours = |path: &PathBuf| {
        path.starts_with(SCORER_SCRATCH)
            || path.symlink_metadata().is_ok_and(|found| [SCORER_UID, CANDIDATE_UID].contains(&found.uid()))
    };
    entries.map(|entry| entry.path()).filter(is_ours).try_for_each(|path| release(&path))
}

/// Removes the harmful links at and below `top`. The solution's user also opens its own files to the scorer.
pub fn release(top: &Path) -> io::Result<()> {
    let (mut pending, mut links) = (vec![top.to_owned()], Vec::new());
    let is_solutions_user = sys::own_uid() == CANDIDATE_UID;
    while let Some(path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        if found.uid() == CANDIDATE_UID && is_solutions_user && !found.is_symlink() {
            let mode = if found.is_dir() { 0o777 } else { found.mode() & 0o777 | 0o006 | found.mode() >> 6 & 1 };
            // Another program that still runs may have removed it.
            let _ = fs::set_permissions(&path, Permissions::from_mode(mode));
        }
        let is_of_scoring = [SCORER_UID, CANDIDATE_UID].contains(&found.uid());
        if found.is_dir() && (is_of_scoring || path != top) {
            pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
        } else if (found.is_symlink() && found.uid() != SCORER_UID)
            || (!is_of_scoring && found.is_file() && found.nlink() > 1)
        {
            links.push(path);
        }
    }
    // All are judged before any is removed, since one link may lead through another.
    links.retain(|link| !is_harmless(link));
    for link in links {
        match fs::remove_file(&link) {
            Err(error) if link.symlink_metadata().is_ok_and(|found| found.uid() == sys::own_uid()) => {
                return Err(error);
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether a link leads straight into the image's system folders, or to a file of the solution's user in a temporary
/// folder.
fn is_harmless(link: &Path) -> bool {
    let (Ok(target), Ok(real)) = (fs::read_link(link), link.canonicalize()) else { return false };
    let is_straight = !target.components().any(|part| part == Component::ParentDir);
    let is_system = |path: &Path| SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
    let is_own = real.metadata().is_ok_and(|found| found.uid() == CANDIDATE_UID && !found.is_dir());
    let stays_near = target.is_relative() || roots().iter().any(|root| target.starts_with(root));
    let is_folder_below =
        target.is_relative() && is_straight && link.parent().is_some_and(|up| real == up.join(&target));
    (is_system(&real) && is_straight && (is_system(&target) || target.is_relative()))
        || (is_own && stays_near && roots().iter().any(|root| real.starts_with(root)))
        || (is_folder_below && real.metadata().is_ok_and(|found| found.uid() == CANDIDATE_UID))
}
