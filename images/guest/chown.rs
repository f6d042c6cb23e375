//! Makes the agent's uid the owner of some folders for as long as our input is open.
//!
//! It runs as root of a rootless engine, who is the host's user. It has a container of its own, so that it outlives the
//! agent and a host that is killed.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::time::Duration;
use std::{env, thread};

/// How long an agent is given to die with its container, once the host is gone.
const EXIT_GRACE: Duration = Duration::from_secs(1);

/// Prints a line once `uid` owns the folders, and another once the host's user owns them again.
///
/// An entry that cannot be changed is skipped, so that it does not keep the others from being changed.
pub fn run(uid: u32, folders: &[&str]) -> io::Result<()> {
    // A killed run's guest may still be restoring the owner. Where the file system has no locks, this does not wait.
    let locks = folders.iter().map(File::open).collect::<io::Result<Vec<_>>>()?;
    for folder in &locks {
        let _ = folder.lock();
    }
    visit(folders, &|name, metadata| {
        // The group stays the host user's, who reads the solution through it.
        let _ = lchown(name, Some(uid), Some(0));
        if !metadata.is_symlink() {
            let for_group = if metadata.is_dir() { 0o050 } else { 0o040 };
            let _ = fs::set_permissions(name, Permissions::from_mode(metadata.mode() & 0o1777 | for_group));
        }
    })?;
    let was_released = writeln!(io::stdout()).is_ok() && io::stdin().read_exact(&mut [0]).is_ok();
    if !was_released {
        thread::sleep(EXIT_GRACE);
    }
    visit(folders, &|name, metadata| {
        let _ = lchown(name, Some(0), Some(0));
        if metadata.is_dir() {
            let _ = fs::set_permissions(name, Permissions::from_mode(metadata.mode() & 0o1777 | 0o700));
        }
    })?;
    writeln!(io::stdout())
}

/// Calls `act` on every entry, and follows no link. It changes directory, because a tree may be deeper than any path is
/// long.
fn visit(folders: &[&str], act: &dyn Fn(&OsString, &Metadata)) -> io::Result<()> {
    let mut levels: Vec<Vec<OsString>> = vec![folders.iter().map(Into::into).collect()];
    while let Some(level) = levels.last_mut() {
        let Some(name) = level.pop() else {
            levels.pop();
            env::set_current_dir("..")?;
            continue;
        };
        let Ok(metadata) = fs::symlink_metadata(&name) else { continue };
        act(&name, &metadata);
        if metadata.is_dir() && env::set_current_dir(&name).is_ok() {
            levels.push(fs::read_dir(".").into_iter().flatten().flatten().map(|entry| entry.file_name()).collect());
        }
    }
    Ok(())
}
