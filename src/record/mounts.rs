//! Changing `workspace/` and `home/`. Only while no process of the agent's runs, and never through a link.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown, fchown};
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use nix::fcntl::AtFlags;
use nix::unistd::fchownat;

use super::files::write_failed;
use super::name;
use super::untrusted::{Next, disarm, open, walk};
use crate::domain::{Result, SolutionKind, Version};

const MAX_SESSION_FILES: usize = 100;
/// The paths go into one event, which must stay short enough to be read again.
const MAX_SESSION_PATH_BYTES: usize = 1024;

pub struct Mounts {
    pub workspace: PathBuf,
    pub home: PathBuf,
    /// The uid and gid that the agent has, if we must give it its files.
    owner: Option<(u32, u32)>,
}

impl Mounts {
    pub fn create(dir: &Path, owner: Option<(u32, u32)>) -> Result<Self> {
        let mounts = Self { workspace: dir.join(name::WORKSPACE), home: dir.join(name::HOME), owner };
        for folder in [&mounts.workspace, &mounts.home] {
            let create = || {
                // Closed to the scorer's and the candidate's uids.
                DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
                // A stranger's run could otherwise have any folder of ours mounted.
                if folder.is_symlink() {
                    return Err(io::Error::other("it is a link"));
                }
                owner.map_or(Ok(()), |owner| hand_over(folder, owner))
            };
            create().map_err(|error| write_failed(folder, &error))?;
        }
        Ok(mounts)
    }

    /// Whether either belongs to a user other than us.
    pub fn are_lent(&self) -> bool {
        let us = nix::unistd::geteuid().as_raw();
        [&self.workspace, &self.home].iter().any(|folder| folder.metadata().is_ok_and(|folder| folder.uid() != us))
    }

    /// Writes a file into the workspace, in place of whatever has its name.
    pub fn put(&self, name: &str, mode: u32, bytes: &[u8]) -> Result<()> {
        self.in_workspace(name, |workspace| self.create_file(workspace, name, mode, bytes))
    }

    pub fn put_solution(&self, shape: &SolutionKind, version: &Version) -> Result<()> {
        let name = shape.name("solution");
        self.in_workspace(&name, |workspace| {
            if *shape == SolutionKind::Folder {
                self.create_folder(workspace, &name)?;
            }
            for file in version.files() {
                let path = if file.name.is_empty() { name.clone() } else { format!("{name}/{}", file.name) };
                let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
                folders
                    .filter(|folder| !workspace.is_dir(folder))
                    .try_for_each(|folder| self.create_folder(workspace, folder))?;
                self.create_file(workspace, &path, if file.executable { 0o755 } else { 0o644 }, &file.bytes)?;
            }
            Ok(())
        })
    }

    /// Removes all below `configuration` in the home folder, but for session files.
    pub fn reset_home(&self, configuration: &[&str], is_session_file: fn(&str) -> bool) -> Result<()> {
        let home = unlocked(&self.home).map_err(|error| write_failed(&self.home, &error))?;
        let mut is_clean = true;
        let walked = walk(&home, &mut |found| {
            if !configuration.iter().any(|name| found.path.starts_with(name)) {
                let leads_there = configuration.iter().any(|name| Path::new(name).starts_with(found.path));
                return if leads_there { Next::Enter } else { Next::Pass };
            }
            disarm(found);
            let is_kept = found.metadata.is_file() && found.path.to_str().is_some_and(is_session_file);
            if !is_kept && !found.metadata.is_dir() {
                is_clean &= found.parent.remove_file(found.name).is_ok();
            }
            Next::Enter
        });
        // A folder where the CLI wants a file would stop it. Only empty ones go.
        configuration.iter().for_each(|name| drop(home.remove_dir(name)));
        if !is_clean || walked.is_break() {
            let mut present = configuration.iter().filter(|name| home.symlink_metadata(name).is_ok());
            present.try_for_each(|name| move_aside(&home, name)).map_err(|error| write_failed(&self.home, &error))?;
        }
        Ok(())
    }

    /// The paths are from the run directory.
    pub fn session_files(&self, configuration: &[&str], is_session_file: fn(&str) -> bool) -> Vec<String> {
        let mut files = Vec::new();
        let Ok(home) = unlocked(&self.home) else { return files };
        let _ = walk(&home, &mut |found| {
            if found.path.as_os_str().len() > MAX_SESSION_PATH_BYTES {
                return Next::Pass;
            }
            let path = found.path.to_str().filter(|path| found.metadata.is_file() && is_session_file(path));
            files.extend(path.map(|path| format!("{}/{path}", name::HOME)));
            match configuration.iter().any(|name| found.path.starts_with(name)) {
                _ if files.len() == MAX_SESSION_FILES => Next::Stop,
                true => Next::Enter,
                false => Next::Pass,
            }
        });
        files.sort();
        files
    }

    /// Leaves both so that the host's user can delete them, and no file in them runs with another's rights.
    pub fn tidy(&self) {
        for folder in [&self.workspace, &self.home].into_iter().flat_map(|folder| unlocked(folder)) {
            let _ = walk(&folder, &mut |found| {
                disarm(found);
                Next::Enter
            });
        }
    }

    /// Removes files of `least_bytes` or more, never the solution, when the agent has left no room to record its trial.
    pub fn make_room(&self, solution: &str, least_bytes: u64, is_enough: impl Fn() -> bool) {
        for folder in [&self.workspace, &self.home].into_iter().flat_map(|folder| unlocked(folder)) {
            let _ = walk(&folder, &mut |found| match found.metadata {
                _ if found.path == Path::new(solution) => Next::Pass,
                entry if entry.is_dir() && least_bytes > 0 => Next::Enter,
                entry if entry.len() < least_bytes => Next::Pass,
                _ if is_enough() => Next::Stop,
                entry if entry.is_dir() => found.parent.remove_dir(found.name).map_or(Next::Enter, |()| Next::Pass),
                _ => found.parent.remove_file(found.name).map_or(Next::Pass, |()| Next::Pass),
            });
        }
    }

    fn in_workspace(&self, name: &str, create: impl FnOnce(&Dir) -> io::Result<()>) -> Result<()> {
        let replace = || {
            let workspace = unlocked(&self.workspace)?;
            if workspace.remove_file(name).is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
                move_aside(&workspace, name)?;
            }
            create(&workspace)
        };
        replace().map_err(|error| write_failed(&self.workspace.join(name), &error))
    }

    fn create_file(&self, folder: &Dir, path: &str, mode: u32, bytes: &[u8]) -> io::Result<()> {
        let mut file = folder.open_with(path, OpenOptions::new().write(true).create_new(true).mode(mode))?;
        self.owner.iter().try_for_each(|(uid, gid)| fchown(&file, Some(*uid), Some(*gid)))?;
        file.write_all(bytes)
    }

    fn create_folder(&self, folder: &Dir, path: &str) -> io::Result<()> {
        folder.create_dir(path)?;
        // The handle of a folder cannot change its owner; one that is opened as a file can.
        let created = folder.open_dir_nofollow(path)?.open(".")?;
        self.owner.iter().try_for_each(|(uid, gid)| fchown(&created, Some(*uid), Some(*gid)))
    }
}

/// A run that root has copied or unpacked is root's throughout, and its agent could change none of its own files.
fn hand_over(folder: &Path, (uid, gid): (u32, u32)) -> io::Result<()> {
    if folder.metadata()?.uid() != uid {
        let _ = walk(&open(folder)?, &mut |found| {
            // Another name of the file may lie outside.
            if found.metadata.is_dir() || cap_std::fs::MetadataExt::nlink(found.metadata) == 1 {
                let _ = fchownat(
                    found.parent,
                    found.name,
                    Some(uid.into()),
                    Some(gid.into()),
                    AtFlags::AT_SYMLINK_NOFOLLOW,
                );
            }
            Next::Enter
        });
    }
    chown(folder, Some(uid), Some(gid))
}

/// The agent can change a mount's mode, but cannot put a link in its place.
fn unlocked(mount: &Path) -> io::Result<Dir> {
    fs::set_permissions(mount, Permissions::from_mode(0o700))?;
    open(mount)
}

/// A folder of the agent's may be too large or too deep to remove.
fn move_aside(parent: &Dir, name: &str) -> io::Result<()> {
    parent.rename(name, parent, format!("{name}.{:08x}", rand::random::<u32>()))
}
