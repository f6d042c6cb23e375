//! Copies a run directory while its runner and its agent may still write to it.

use std::fs::{self, File, FileTimes, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::Path;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{MetadataExt, OpenOptions};

use crate::record::files::is_disk_full;
use crate::record::name;
use crate::record::untrusted::{MAX_DEPTH, Next, WalkEntry, open, walk};

/// Copies `source` to `target`, with links as links. The event log is copied first, because everything that an event
/// names was stored before it.
pub(super) fn copy_run_dir(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir(target)?;
    fs::copy(source.join(name::EVENTS), target.join(name::EVENTS))?;
    let mut outcome = Ok(());
    walk(&open(source)?, &mut |entry| {
        if entry.path == Path::new(name::EVENTS) || entry.path.iter().count() > MAX_DEPTH {
            return Next::Skip;
        }
        let is_agents = [name::WORKSPACE, name::HOME].iter().any(|mount| entry.path.starts_with(mount));
        match copy_entry(entry, &target.join(entry.path)) {
            Ok(()) => Next::Enter,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Next::Skip,
            // An agent's file that cannot be copied must not keep its trial from being resumed.
            Err(error) if is_agents && !is_disk_full(&error) => {
                tracing::debug!(%error, "a file of the agent's cannot be copied, and is left out");
                Next::Skip
            }
            Err(error) => {
                outcome = Err(error);
                Next::Stop
            }
        }
    });
    outcome
}

fn copy_entry(WalkEntry { parent, name, metadata, .. }: &WalkEntry, target: &Path) -> io::Result<()> {
    if metadata.is_dir() {
        fs::create_dir(target)?;
        fs::set_permissions(target, Permissions::from_mode(metadata.mode() & 0o777 | 0o700))?;
    } else if metadata.is_symlink() {
        symlink(parent.read_link_contents(name)?, target)?;
    } else {
        // The file may have been swapped since it was seen, so the open neither follows a link nor blocks.
        let file = parent.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?;
        copy_sparse_file(file.into_std(), target)?;
    }
    // This fails unless we are root, and only root's copy needs its owner restored.
    let _ = lchown(target, Some(metadata.uid()), Some(metadata.gid()));
    Ok(())
}

/// Copies a regular file and keeps its holes, or an agent could make its trial too large to copy.
fn copy_sparse_file(mut source: File, target: &Path) -> io::Result<()> {
    use io::{Read, Seek, SeekFrom};
    use nix::unistd::{Whence, lseek};

    let metadata = source.metadata()?;
    if !metadata.is_file() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let (mut copy, mut offset) = (File::create_new(target)?, 0);
    while let Ok(start) = lseek(&source, offset, Whence::SeekData).map(i64::unsigned_abs)
        && start < metadata.len()
    {
        offset = lseek(&source, start as i64, Whence::SeekHole)?;
        source.seek(SeekFrom::Start(start))?;
        copy.seek(SeekFrom::Start(start))?;
        io::copy(&mut (&source).take(offset.unsigned_abs().min(metadata.len()) - start), &mut copy)?;
    }
    copy.set_len(metadata.len())?;
    copy.set_permissions(Permissions::from_mode(metadata.permissions().mode() & 0o777))?;
    copy.set_times(FileTimes::new().set_modified(metadata.modified()?))
}
