//! Writes the run directory's copy of a workspace that lies on the engine. The names come from the agent, so each is
//! checked, and no link is followed.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use nix::fcntl::{AT_FDCWD, AtFlags, renameat};
use nix::unistd::fchownat;

use super::files::{log_failed_removal, write_failed};
use super::mounts::Mounts;
use super::untrusted::open;
use crate::domain::listing::{Listed, MAX_DEPTH, MAX_PATH_BYTES};
use crate::domain::{Result, container_layout};

pub struct Replica {
    /// The path of each folder in the container, and on the host.
    roots: [(&'static str, PathBuf); 2],
    owner: Option<(u32, u32)>,
    /// Files are written here, and moved into place together.
    staging: PathBuf,
}

impl Replica {
    pub fn new(mounts: &Mounts) -> Self {
        let roots = [
            (container_layout::WORKSPACE, mounts.workspace.clone()),
            (container_layout::AGENT_HOME, mounts.home.clone()),
        ];
        Self { roots, owner: mounts.owner, staging: mounts.workspace.with_file_name(".incoming") }
    }

    /// Returns the host's folder for a path in the container, and the path below that. A path that is not plain has none.
    pub fn locate<'a>(&self, path: &'a Path) -> Option<(&Path, &'a Path)> {
        let (folder, below) =
            self.roots.iter().find_map(|(root, folder)| Some((folder, path.strip_prefix(root).ok()?)))?;
        let is_plain = below.components().all(|part| matches!(part, Component::Normal(_)))
            && path.components().count() <= MAX_DEPTH
            && path.as_os_str().len() <= MAX_PATH_BYTES;
        is_plain.then_some((folder, below))
    }

    /// Empties the staging folder.
    pub fn begin(&self) -> Result<()> {
        self.end();
        fs::create_dir(&self.staging).map_err(|error| write_failed(&self.staging, &error))
    }

    pub fn end(&self) {
        log_failed_removal(&self.staging, fs::remove_dir_all(&self.staging));
    }

    /// Creates the staged file with this number. Call [`Self::finish`] once it is written.
    pub fn stage(&self, number: usize) -> io::Result<File> {
        File::create_new(self.staging.join(number.to_string()))
    }

    /// Gives a staged file what `listed` says of it, except the right to run as someone else.
    pub fn finish(&self, file: &File, listed: &Listed) -> io::Result<()> {
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(listed.modified))?;
        file.set_permissions(Permissions::from_mode(listed.mode & 0o777 | 0o400))?;
        self.owner.map_or(Ok(()), |(uid, gid)| fchown(file, Some(uid), Some(gid)))
    }

    /// Makes `path` what `listed` describes, or removes it if nothing does. A file is the staged one with `number`.
    pub fn put(&self, path: &Path, listed: Option<&Listed>, number: usize) -> Result<()> {
        // A parent that is no folder here has been replaced, and a later listing will say so.
        let Some((parent, name)) = self.parent_of(path) else { return Ok(()) };
        let put = || {
            match (parent.symlink_metadata(name).ok(), listed) {
                (Some(found), Some(listed)) if found.is_dir() && listed.is_folder() => return Ok(()),
                (Some(found), _) if found.is_dir() => parent.remove_dir_all(name)?,
                (Some(_), _) if !listed.is_some_and(Listed::is_file) => parent.remove_file(name)?,
                _ => {}
            }
            match listed {
                Some(listed) if listed.is_folder() => parent.create_dir(name)?,
                Some(listed) if listed.is_link() => parent.symlink_contents(&listed.target, name)?,
                Some(_) => return Ok(renameat(AT_FDCWD, &self.staging.join(number.to_string()), &parent, name)?),
                None => return Ok(()),
            }
            let Some((uid, gid)) = self.owner else { return Ok(()) };
            Ok(fchownat(&parent, name, Some(uid.into()), Some(gid.into()), AtFlags::AT_SYMLINK_NOFOLLOW)?)
        };
        put().or_else(|error: io::Error| match error.kind() {
            // A name that this disk refuses must not let the agent fail its trial.
            io::ErrorKind::InvalidFilename | io::ErrorKind::InvalidInput | io::ErrorKind::NotFound => Ok(()),
            _ => Err(self.failed(&error)),
        })
    }

    pub fn failed(&self, error: &io::Error) -> crate::domain::Error {
        write_failed(&self.roots[0].1, error)
    }

    fn parent_of<'a>(&self, path: &'a Path) -> Option<(Dir, &'a OsStr)> {
        let (folder, below) = self.locate(path)?;
        let parent =
            below.parent()?.iter().try_fold(open(folder).ok()?, |dir, name| dir.open_dir_nofollow(name).ok())?;
        Some((parent, below.file_name()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_written_outside_the_two_folders_or_through_a_link() {
        let run = tempfile::tempdir().unwrap();
        let (replica, outside) = (Replica::new(&Mounts::create(run.path(), None).unwrap()), run.path().join("outside"));
        fs::create_dir_all(outside.join("kept")).unwrap();
        let link = Listed { mode: 0o120_777, target: outside.clone(), ..Listed::default() };
        replica.put("/workspace/link".as_ref(), Some(&link), 0).unwrap();
        for path in ["/workspace/link/new", "/workspace/../outside/new", "/outside/new", "workspace/new", "/workspace"]
        {
            replica.put(path.as_ref(), Some(&Listed { mode: 0o040_755, ..Listed::default() }), 0).unwrap();
        }
        for path in ["/workspace/link/kept", "/workspace/link", "/workspace"] {
            replica.put(path.as_ref(), None, 0).unwrap();
        }
        let names = |folder: &Path| fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name()).collect::<Vec<_>>();
        assert_eq!((names(&outside), names(&run.path().join("workspace"))), (vec!["kept".into()], vec![]));
    }
}
