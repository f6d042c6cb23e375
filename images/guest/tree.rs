//! Removing and giving away trees of files, never through a link.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

/// A path that does not exist is already removed.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            // The owner may have locked itself out.
            visit(path, &|path, is_folder| match is_folder {
                true => fs::set_permissions(path, Permissions::from_mode(0o700)),
                false => Ok(()),
            })?;
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
}

/// Removes what a scratch folder holds, and closes it to other writers again.
pub fn empty(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o711))?;
    fs::read_dir(folder)?.try_for_each(|entry| remove(&entry?.path()))
}

/// Removes what `uid` has left in a folder that all may write to, as far as others' files inside allow.
pub fn remove_owned(folder: &Path, uid: u32) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.metadata().is_ok_and(|metadata| metadata.uid() == uid) {
            let _ = remove(&entry.path());
        }
    }
}

/// Lets all add to a folder, and none remove what is another's.
pub fn share(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o1777))
}

pub fn give(path: &Path, uid: u32, gid: u32) -> io::Result<()> {
    visit(path, &|path, _| lchown(path, Some(uid), Some(gid)))
}

/// Calls `act` on each path, with whether it is a folder, before going into it.
fn visit(root: &Path, act: &dyn Fn(&Path, bool) -> io::Result<()>) -> io::Result<()> {
    let mut waiting = vec![root.to_owned()];
    while let Some(path) = waiting.pop() {
        let is_folder = path.symlink_metadata()?.is_dir();
        act(&path, is_folder)?;
        if is_folder {
            for entry in fs::read_dir(&path)? {
                waiting.push(entry?.path());
            }
        }
    }
    Ok(())
}
