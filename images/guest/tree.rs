//! Copies and removes trees of files and changes their owner, and never follows a link.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::Path;

use crate::wire;

/// Removes a file or a whole folder. A path that does not exist is not an error.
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

/// Works like [`remove`], and then removes each folder above `path` that is empty, as git does.
pub fn remove_with_empty_parents(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(_) => remove(path)?,
        Err(_) => return Ok(()),
    }
    path.ancestors().skip(1).take_while(|folder| fs::remove_dir(folder).is_ok()).for_each(drop);
    Ok(())
}

/// Creates a folder and those above it. All may read a new one, whatever the umask.
pub fn make_folders(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> =
        folder.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).collect();
    fs::create_dir_all(folder)?;
    missing.into_iter().try_for_each(|path| fs::set_permissions(path, Permissions::from_mode(0o755)))
}

/// Copies a file, link or folder to a new path. A file keeps its time, and the bits of its mode that `mask` has.
pub fn copy(from: &Path, to: &Path, mask: u32) -> io::Result<()> {
    let source = from.symlink_metadata()?;
    if source.is_symlink() {
        return symlink(fs::read_link(from)?, to);
    } else if source.is_dir() {
        make_folders(to)?;
        return fs::read_dir(from)?
            .try_for_each(|entry| entry.and_then(|entry| copy(&entry.path(), &to.join(entry.file_name()), mask)));
    }
    let mut file = fs::File::create_new(to)?;
    io::copy(&mut fs::File::open(from)?, &mut file)?;
    file.set_modified(source.modified()?)?;
    file.set_permissions(Permissions::from_mode(source.mode() & mask))
}

/// Removes what a scratch folder holds, and closes it to other writers again.
pub fn empty(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(wire::SCRATCH_MODE))?;
    for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
        remove(&entry.path()).or_else(|_| {
            // Another user's folder in it cannot be removed, so it is closed and moved out of the way.
            fs::set_permissions(entry.path(), Permissions::from_mode(0o700))?;
            fs::rename(entry.path(), folder.join(format!("leftover-{}", entry.metadata()?.ino())))
        })?;
    }
    Ok(())
}

/// Removes the entries that `uid` owns from a folder that all may write to.
pub fn remove_owned(folder: &Path, uid: u32) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.metadata().is_ok_and(|metadata| metadata.uid() == uid) {
            // A folder that holds another user's files cannot be removed, and stays.
            let _ = remove(&entry.path());
        }
    }
}

/// Gives a folder the mode of `/tmp`: all may add to it, and none may remove another's entries.
pub fn make_sticky(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o1777))
}

/// Sets the owner of `path` and of everything below it.
pub fn chown(path: &Path, uid: u32, gid: u32) -> io::Result<()> {
    visit(path, &|path, _| lchown(path, Some(uid), Some(gid)))
}

/// Calls `act` on each path, with whether it is a folder, before going into it.
fn visit(root: &Path, act: &dyn Fn(&Path, bool) -> io::Result<()>) -> io::Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let is_folder = path.symlink_metadata()?.is_dir();
        act(&path, is_folder)?;
        if is_folder {
            for entry in fs::read_dir(&path)? {
                pending.push(entry?.path());
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn emptying_removes_locked_folders_and_links_but_not_their_targets() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        fs::create_dir_all(at("scratch/locked/inner")).unwrap();
        fs::create_dir_all(at("outside/kept")).unwrap();
        symlink(at("outside"), at("scratch/link")).unwrap();
        symlink(at("outside"), at("scratch/locked/link")).unwrap();
        fs::set_permissions(at("scratch/locked"), Permissions::from_mode(0o000)).unwrap();
        make_sticky(&at("scratch")).unwrap();
        empty(&at("scratch")).unwrap();
        assert_eq!(fs::read_dir(at("scratch")).unwrap().count(), 0);
        assert_eq!(at("scratch").metadata().unwrap().mode() & 0o7777, wire::SCRATCH_MODE);
        assert!(at("outside/kept").exists());
        remove(&at("scratch/missing")).unwrap();
    }

    #[test]
    fn only_the_named_uid_loses_its_entries() {
        let root = tempfile::tempdir().unwrap();
        let file = root.path().join("file");
        fs::write(&file, "").unwrap();
        let owner = file.metadata().unwrap().uid();
        remove_owned(root.path(), owner + 1);
        assert!(file.exists());
        remove_owned(root.path(), owner);
        assert!(!file.exists());
    }
}
