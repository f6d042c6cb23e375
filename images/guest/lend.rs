//! Lends folders to the agent's uid for as long as our input is open. It runs as root of a rootless engine, who is the
//! host's user, in a container of its own, so that it outlives the agent and a host that is killed.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::time::Duration;
use std::{env, thread};

/// How long an agent is given to die with its container, once the host is gone.
const AFTERMATH: Duration = Duration::from_secs(1);

/// Prints a line when the folders are lent, and another when they are back.
pub fn run(uid: u32, folders: &[&str]) -> io::Result<()> {
    // The lender of a run that was killed may still be at work.
    let locks = folders.iter().map(File::open).collect::<io::Result<Vec<_>>>()?;
    locks.iter().for_each(|folder| drop(folder.lock()));
    visit(folders, &|name, metadata| {
        // The group stays the host user's, who reads the solution through it.
        let _ = lchown(name, Some(uid), Some(0));
        if !metadata.is_symlink() {
            let for_group = if metadata.is_dir() { 0o050 } else { 0o040 };
            let _ = fs::set_permissions(name, Permissions::from_mode(metadata.mode() & 0o1777 | for_group));
        }
    })?;
    let is_orderly = writeln!(io::stdout()).is_ok() && io::stdin().read_exact(&mut [0]).is_ok();
    if !is_orderly {
        thread::sleep(AFTERMATH);
    }
    visit(folders, &|name, metadata| {
        let _ = lchown(name, Some(0), Some(0));
        if metadata.is_dir() {
            let _ = fs::set_permissions(name, Permissions::from_mode(metadata.mode() & 0o1777 | 0o700));
        }
    })?;
    writeln!(io::stdout())
}

/// Moves from folder to folder, because a tree may be deeper than any path is long. No link is followed.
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
