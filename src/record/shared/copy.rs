//! Copying a run directory while its runner and its agent may still write to it.

use std::fs::{self, File, FileTimes, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::Path;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{MetadataExt, OpenOptions};

use crate::record::name;
use crate::record::untrusted::{Found, MAX_DEPTH, Next, open, walk};

/// The log goes first, since all that an event names is stored before it. Links stay links.
pub(super) fn run(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir(target)?;
    fs::copy(source.join(name::EVENTS), target.join(name::EVENTS))?;
    let mut outcome = Ok(());
    let _ = walk(&open(source)?, &mut |found| {
        if found.path == Path::new(name::EVENTS) || found.path.iter().count() > MAX_DEPTH {
            return Next::Pass;
        }
        let is_agents = [name::WORKSPACE, name::HOME].iter().any(|mount| found.path.starts_with(mount));
        match entry(found, &target.join(found.path)) {
            Ok(()) => Next::Enter,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Next::Pass,
            // No file of an agent's making may keep its trial from going on.
            Err(error) if is_agents && !is_disk_failure(&error) => Next::Pass,
            Err(error) => {
                outcome = Err(error);
                Next::Stop
            }
        }
    });
    outcome
}

fn is_disk_failure(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

fn entry(Found { parent, name, metadata, .. }: &Found, target: &Path) -> io::Result<()> {
    if metadata.is_dir() {
        fs::create_dir(target)?;
        fs::set_permissions(target, Permissions::from_mode(metadata.mode() & 0o777 | 0o700))?;
    } else if metadata.is_symlink() {
        symlink(parent.read_link_contents(name)?, target)?;
    } else {
        // It may have been swapped since it was seen.
        let file = parent.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?;
        file_to(file.into_std(), target)?;
    }
    // Only root can, and only root needs to.
    let _ = lchown(target, Some(metadata.uid()), Some(metadata.gid()));
    Ok(())
}

/// Holes stay holes, or an agent could make its trial too large to copy.
fn file_to(mut source: File, target: &Path) -> io::Result<()> {
    use io::{Read, Seek, SeekFrom};
    use nix::unistd::{Whence, lseek};

    let facts = source.metadata()?;
    if !facts.is_file() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let (mut copy, mut at) = (File::create_new(target)?, 0);
    while let Ok(start) = lseek(&source, at, Whence::SeekData).map(i64::unsigned_abs)
        && start < facts.len()
    {
        at = lseek(&source, start as i64, Whence::SeekHole)?;
        source.seek(SeekFrom::Start(start))?;
        copy.seek(SeekFrom::Start(start))?;
        io::copy(&mut (&source).take(at.unsigned_abs().min(facts.len()) - start), &mut copy)?;
    }
    copy.set_len(facts.len())?;
    copy.set_permissions(Permissions::from_mode(facts.permissions().mode() & 0o777))?;
    copy.set_times(FileTimes::new().set_modified(facts.modified()?))
}
