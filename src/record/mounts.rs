//! Changes a run's `workspace/` and `home/`. It is used only while the agent is not running, and follows no link.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use nix::fcntl::AtFlags;
use nix::unistd::fchownat;
use tracing::trace;

use super::files::{log_failed_removal, write_failed};
use super::name;
use super::untrusted::{Next, open, reset_all_permissions, reset_permissions, try_walk, walk};
use crate::domain::{Result, SolutionKind, Version};

const MAX_SESSION_FILES: usize = 100;
/// The longest path of a session file. The paths go into one event, which must stay short enough to be read again.
const MAX_SESSION_PATH_BYTES: usize = 1024;

/// The two folders of a run directory that the agent's container mounts, or has a copy of.
pub struct Mounts {
    pub workspace: PathBuf,
    pub home: PathBuf,
    /// The agent's uid and gid, if the files that we write must be given to it.
    pub(super) owner: Option<(u32, u32)>,
    /// The names in the workspace that we have written since they were last taken.
    written: Mutex<BTreeSet<String>>,
}

impl Mounts {
    pub fn create(dir: &Path, owner: Option<(u32, u32)>) -> Result<Self> {
        let mounts =
            Self { workspace: dir.join(name::WORKSPACE), home: dir.join(name::HOME), owner, written: Mutex::default() };
        for folder in [&mounts.workspace, &mounts.home] {
            let create = || {
                // This mode keeps out the scorer's and the solution's users.
                DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
                // A link is refused, or a stranger's run could have any of our folders mounted.
                if folder.is_symlink() {
                    return Err(io::Error::other("it is a link"));
                }
                owner.map_or(Ok(()), |owner| chown_recursively(folder, owner))
            };
            create().map_err(|error| write_failed(folder, &error))?;
        }
        Ok(mounts)
    }

    /// Takes the names in the workspace that we have written since the last call.
    pub fn take_written(&self) -> Vec<String> {
        std::mem::take(&mut *self.written.lock().unwrap_or_else(PoisonError::into_inner)).into_iter().collect()
    }

    /// Whether either folder belongs to a user other than ours.
    pub fn have_foreign_owner(&self) -> bool {
        let own_uid = nix::unistd::geteuid().as_raw();
        [&self.workspace, &self.home].iter().any(|folder| folder.metadata().is_ok_and(|folder| folder.uid() != own_uid))
    }

    /// Writes a file into the workspace, in place of whatever has its name.
    pub fn put(&self, name: &str, mode: u32, bytes: &[u8]) -> Result<()> {
        self.in_workspace(name, |workspace| self.create_file(workspace, name, mode, bytes))
    }

    /// Writes `version` into the workspace as the solution.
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

    /// Has `fill` write a folder where the agent cannot reach it, and then moves that into the workspace as `name`.
    pub fn put_folder(&self, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let draft = self.workspace.with_file_name(".solution-draft");
        log_failed_removal(&draft, fs::remove_dir_all(&draft));
        fs::create_dir(&draft).map_err(|error| write_failed(&draft, &error))?;
        fill(&draft).inspect_err(|_| log_failed_removal(&draft, fs::remove_dir_all(&draft)))?;
        self.in_workspace(name, |workspace| {
            self.owner.map_or(Ok(()), |owner| chown_recursively(&draft, owner))?;
            Ok(nix::fcntl::renameat(nix::fcntl::AT_FDCWD, &draft, workspace, name)?)
        })
    }

    /// Removes everything below the CLI's `configuration` paths in the home folder, except its session files.
    pub fn reset_home(&self, configuration: &[&str], is_session_file: fn(&str) -> bool) -> Result<()> {
        let home = open_mount(&self.home).map_err(|error| write_failed(&self.home, &error))?;
        let mut is_clean = true;
        let is_whole = try_walk(&home, &mut |entry| {
            if !configuration.iter().any(|name| entry.path.starts_with(name)) {
                let leads_there = configuration.iter().any(|name| Path::new(name).starts_with(entry.path));
                return if leads_there { Next::Enter } else { Next::Skip };
            }
            reset_permissions(entry);
            let is_kept = entry.metadata.is_file() && entry.path.to_str().is_some_and(is_session_file);
            if !is_kept && !entry.metadata.is_dir() {
                is_clean &= entry.parent.remove_file(entry.name).is_ok();
            }
            Next::Enter
        });
        // Empty folders are removed too, because a folder where the CLI expects a file would stop it.
        for name in configuration {
            if let Err(error) = home.remove_dir(name) {
                trace!(name, %error, "the configuration path is not an empty folder");
            }
        }
        if !is_clean || !is_whole {
            let mut present = configuration.iter().filter(|name| home.symlink_metadata(name).is_ok());
            present.try_for_each(|name| move_aside(&home, name)).map_err(|error| write_failed(&self.home, &error))?;
        }
        Ok(())
    }

    /// Lists the CLI's session files, by their paths relative to the run directory.
    pub fn session_files(&self, configuration: &[&str], is_session_file: fn(&str) -> bool) -> Vec<String> {
        let mut files = Vec::new();
        let Ok(home) = open_mount(&self.home) else { return files };
        walk(&home, &mut |entry| {
            if entry.path.as_os_str().len() > MAX_SESSION_PATH_BYTES {
                return Next::Skip;
            }
            let path = entry.path.to_str().filter(|path| entry.metadata.is_file() && is_session_file(path));
            files.extend(path.map(|path| format!("{}/{path}", name::HOME)));
            match configuration.iter().any(|name| entry.path.starts_with(name)) {
                _ if files.len() == MAX_SESSION_FILES => Next::Stop,
                true => Next::Enter,
                false => Next::Skip,
            }
        });
        files.sort();
        files
    }

    /// Resets the permissions in both folders, so that the host's user can delete them and no file is set-id.
    pub fn reset_permissions(&self) {
        for folder in [&self.workspace, &self.home].into_iter().flat_map(|folder| open_mount(folder)) {
            reset_all_permissions(&folder);
        }
    }

    /// Removes files of at least `min_bytes` until `is_enough`, when the agent has left no space to record its trial.
    /// The solution is never removed.
    pub fn free_space(&self, solution: &str, min_bytes: u64, is_enough: impl Fn() -> bool) {
        for folder in [&self.workspace, &self.home].into_iter().flat_map(|folder| open_mount(folder)) {
            walk(&folder, &mut |entry| match entry.metadata {
                _ if entry.path == Path::new(solution) => Next::Skip,
                metadata if metadata.is_dir() && min_bytes > 0 => Next::Enter,
                metadata if metadata.len() < min_bytes => Next::Skip,
                _ if is_enough() => Next::Stop,
                metadata if metadata.is_dir() => {
                    entry.parent.remove_dir(entry.name).map_or(Next::Enter, |()| Next::Skip)
                }
                _ => entry.parent.remove_file(entry.name).map_or(Next::Skip, |()| Next::Skip),
            });
        }
    }

    /// Removes whatever has `name` in the workspace, and calls `create` to put something in its place.
    fn in_workspace(&self, name: &str, create: impl FnOnce(&Dir) -> io::Result<()>) -> Result<()> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned());
        let replace = || {
            let workspace = open_mount(&self.workspace)?;
            if workspace.remove_file(name).is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
                move_aside(&workspace, name)?;
            }
            create(&workspace)
        };
        replace().map_err(|error| write_failed(&self.workspace.join(name), &error))
    }

    fn create_file(&self, folder: &Dir, path: &str, mode: u32, bytes: &[u8]) -> io::Result<()> {
        let mut file = folder.open_with(path, OpenOptions::new().write(true).create_new(true).mode(mode))?;
        self.set_owner(&file)?;
        file.write_all(bytes)
    }

    fn create_folder(&self, folder: &Dir, path: &str) -> io::Result<()> {
        folder.create_dir(path)?;
        // The folder is opened as a file, because a directory handle cannot change its owner.
        let created = folder.open_dir_nofollow(path)?.open(".")?;
        self.set_owner(&created)
    }

    fn set_owner(&self, file: &cap_std::fs::File) -> io::Result<()> {
        self.owner.map_or(Ok(()), |(uid, gid)| fchown(file, Some(uid), Some(gid)))
    }
}

/// Gives `folder` and its contents to the agent's user. A run that root copied or unpacked belongs to root throughout,
/// so its agent could otherwise change none of its own files.
fn chown_recursively(folder: &Path, (uid, gid): (u32, u32)) -> io::Result<()> {
    if folder.metadata()?.uid() != uid {
        walk(&open(folder)?, &mut |entry| {
            // A file with several hard links is left alone, because another of them may lie outside.
            if entry.metadata.is_dir() || cap_std::fs::MetadataExt::nlink(entry.metadata) == 1 {
                let (uid, gid) = (Some(uid.into()), Some(gid.into()));
                if let Err(error) = fchownat(entry.parent, entry.name, uid, gid, AtFlags::AT_SYMLINK_NOFOLLOW) {
                    trace!(%error, "cannot give a file to the agent's user");
                }
            }
            Next::Enter
        });
    }
    chown(folder, Some(uid), Some(gid))
}

/// Restores a mount's mode and opens it. The agent can change the mode, but cannot put a link in the mount's place.
fn open_mount(mount: &Path) -> io::Result<Dir> {
    fs::set_permissions(mount, Permissions::from_mode(0o700))?;
    open(mount)
}

/// Renames an entry out of the way, since a folder of the agent's may be too large or too deep to remove.
fn move_aside(parent: &Dir, name: &str) -> io::Result<()> {
    parent.rename(name, parent, format!("{name}.{:08x}", rand::random::<u32>()))
}
