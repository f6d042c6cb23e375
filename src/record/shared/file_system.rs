//! Checks, as far as one host can, that the shared file system can do what workers need.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::domain::{Error, Result};
use crate::record::files::{is_disk_full, log_failed_removal, write_failed};

/// The mount options of NFS, Lustre and CIFS that hide a host's locks from other hosts.
const LOCAL_LOCK_OPTIONS: [&str; 5] = ["nolock", "local_lock=all", "local_lock=flock", "localflock", "nobrl"];

/// Tries each operation that workers need in `probe`, a folder that does not exist yet.
pub(super) fn check(probe: &Path) -> Result<()> {
    let (file, link, moved) = (probe.join("a/file"), probe.join("link"), probe.join("b"));
    let require = |ability: &str, works: io::Result<bool>| match works {
        Ok(true) => Ok(()),
        Err(error) if is_disk_full(&error) => Err(write_failed(probe, &error)),
        other => {
            let cause = other.err().map(|error| format!(" ({error})")).unwrap_or_default();
            Err(Error::usage(format!("the file system of {} cannot {ability}{cause}", probe.display()))
                .with_mend("give --out a directory on a local disk, NFS, Lustre, GPFS or CephFS"))
        }
    };
    let is_exclusive = || {
        fs::create_dir_all(probe.join("a"))?;
        File::create_new(&file)?;
        Ok(File::create_new(&file).is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists))
    };
    let locks = || {
        let holder = File::create(&file)?;
        holder.try_lock()?;
        Ok(matches!(File::open(&file)?.try_lock_shared(), Err(TryLockError::WouldBlock)))
    };
    let checked = require("create a file exclusively", is_exclusive())
        .and_then(|()| require("lock a file", locks()))
        .and_then(|()| require("rename a folder", fs::rename(probe.join("a"), &moved).map(|()| !file.exists())))
        .and_then(|()| require("hold a symbolic link", symlink("b", &link).map(|()| link.join("file").exists())));
    log_failed_removal(probe, fs::remove_dir_all(probe));
    checked
}

/// Returns the mount option that hides our locks in `dir` from other hosts, if one is set.
pub(super) fn keeps_locks_local(dir: &Path) -> Option<&'static str> {
    local_lock_option(&fs::read_to_string("/proc/self/mounts").ok()?, &dir.canonicalize().ok()?)
}

fn local_lock_option(mounts: &str, dir: &Path) -> Option<&'static str> {
    let mounts = mounts.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, point, _, options, ..] => Some((point.replace("\\040", " "), options)),
        _ => None,
    });
    let (_, options) = mounts.filter(|(point, _)| dir.starts_with(point)).max_by_key(|(point, _)| point.len())?;
    LOCAL_LOCK_OPTIONS.into_iter().find(|local| options.split(',').any(|option| option == *local))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_mount_decides_whether_locks_are_shared() {
        let mounts = "/dev/a / ext4 rw 0 0\nserver:/x /our\\040lab nfs rw,nolock,vers=3 0 0\n\
                      server:/y /our\\040lab/new nfs4 rw,local_lock=none 0 0\n";
        let option = |dir| local_lock_option(mounts, Path::new(dir));
        assert_eq!([option("/our lab/s"), option("/our lab/new/s"), option("/our labs")], [Some("nolock"), None, None]);
    }
}
