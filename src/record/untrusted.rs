//! Reads folders that an agent can write, even while it does. No link is followed, and every size is bounded.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions};

use crate::domain::wire::IGNORED_NAMES;
use crate::domain::{SolutionKind, Version, VersionFile, text, units};

/// The deepest level that a walk enters, since each level holds descriptors open.
pub const MAX_DEPTH: usize = 128;

pub(super) struct WalkEntry<'a> {
    pub parent: &'a Dir,
    pub name: &'a OsStr,
    /// The path relative to the folder where the walk began.
    pub path: &'a Path,
    pub metadata: &'a Metadata,
}

/// What a walk does after it has visited an entry.
pub(super) enum Next {
    Enter,
    Skip,
    Stop,
}

/// Visits each folder before its contents, until `visit` stops it or a folder lies deeper than [`MAX_DEPTH`].
pub(super) fn walk(folder: &Dir, visit: &mut dyn FnMut(&WalkEntry) -> Next) {
    if !try_walk(folder, visit) {
        tracing::trace!("a walk ended early");
    }
}

/// Works like [`walk`], and returns whether it finished: false if `visit` stopped it, or a folder lay too deep.
#[must_use]
pub(super) fn try_walk(folder: &Dir, visit: &mut dyn FnMut(&WalkEntry) -> Next) -> bool {
    walk_below(folder, &mut PathBuf::new(), 0, visit).is_continue()
}

fn walk_below(
    folder: &Dir,
    path: &mut PathBuf,
    depth: usize,
    visit: &mut dyn FnMut(&WalkEntry) -> Next,
) -> ControlFlow<()> {
    if depth > MAX_DEPTH {
        return ControlFlow::Break(());
    }
    for entry in folder.entries().into_iter().flatten().map_while(Result::ok) {
        let (name, Ok(metadata)) = (entry.file_name(), entry.metadata()) else { continue };
        path.push(&name);
        match visit(&WalkEntry { parent: folder, name: &name, path, metadata: &metadata }) {
            Next::Stop => return ControlFlow::Break(()),
            Next::Enter if metadata.is_dir() => {
                if let Ok(inner) = folder.open_dir_nofollow(&name) {
                    walk_below(&inner, path, depth + 1, visit)?;
                }
            }
            _ => {}
        }
        path.pop();
    }
    ControlFlow::Continue(())
}

pub(super) fn open(folder: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(folder, ambient_authority())
}

/// Gives a folder's owner full access to it again, and removes a file's set-id bits.
pub(super) fn reset_permissions(entry: &WalkEntry) {
    let mode = entry.metadata.mode() & 0o7777;
    let wanted = if entry.metadata.is_dir() { mode | 0o700 } else { mode & !0o6000 };
    if wanted != mode
        && !entry.metadata.is_symlink()
        && let Err(error) = entry.parent.set_permissions(entry.name, cap_std::fs::PermissionsExt::from_mode(wanted))
    {
        tracing::trace!(%error, "cannot reset the permissions of an agent's file");
    }
}

/// Applies [`reset_permissions`] to everything below `folder`.
pub(super) fn reset_all_permissions(folder: &Dir) {
    walk(folder, &mut |entry| {
        reset_permissions(entry);
        Next::Enter
    });
}

/// Returns the disk usage below `folder`, counting at least `entry_bytes` for each entry. It stops once past `limit`,
/// and returns `u64::MAX` if the folders are too deep to measure.
pub fn measure(folder: &Path, entry_bytes: u64, limit: u64) -> u64 {
    let mut bytes = 0_u64;
    let mut count = |entry: &WalkEntry| {
        // An agent with our own uid could hide files from us in a folder that it locked.
        if entry.metadata.is_dir() && entry.metadata.mode() & 0o500 != 0o500 {
            reset_permissions(entry);
        }
        bytes = bytes.saturating_add(entry_bytes.max(entry.metadata.blocks() * 512));
        if bytes > limit { Next::Stop } else { Next::Enter }
    };
    let is_whole = open(folder).map_or(true, |folder| try_walk(&folder, &mut count));
    if is_whole || bytes > limit { bytes } else { u64::MAX }
}

/// Whether the entry counts as part of a solution, which a tool's cache or `.git` does not.
pub(super) fn can_be_in_solution(entry: &WalkEntry) -> bool {
    !IGNORED_NAMES.iter().any(|name| entry.name == *name)
}

/// Reads the solution `name` in `folder`, if there is one. An error says why it cannot be a solution.
pub fn read_version(folder: &Path, name: &str, shape: &SolutionKind) -> Result<Option<Version>, String> {
    let found = open(folder).and_then(|folder| Ok((folder.symlink_metadata(name)?, folder)));
    let (metadata, folder) = match found {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| format!("{name} cannot be read: {error}"))?,
    };
    let version = match shape {
        SolutionKind::File { .. } | SolutionKind::Repository => {
            read_file(&folder, name.as_ref(), &metadata, Version::MAX_BYTES).map(Version::of_file)
        }
        SolutionKind::Container => return Ok(None),
        SolutionKind::Folder => {
            folder.open_dir_nofollow(name).map_err(|_| "is not a folder".into()).and_then(|folder| read_folder(&folder))
        }
    };
    version.map(Some).map_err(|reason| format!("{name} {reason}"))
}

fn read_folder(folder: &Dir) -> Result<Version, String> {
    let (mut files, mut entries, mut bytes_left) = (Vec::new(), 0, Version::MAX_BYTES);
    let mut add = |entry: &WalkEntry| {
        entries += 1;
        if entries > Version::MAX_FILES {
            return Err(format!("has more than the limit of {} files and folders", Version::MAX_FILES));
        }
        let name = entry.path.to_str().filter(|name| name.len() <= Version::MAX_NAME_BYTES);
        let name = name.ok_or("holds a name that is too long, or not UTF-8")?;
        if !entry.metadata.is_dir() {
            let bytes = read_file(entry.parent, entry.name, entry.metadata, bytes_left);
            let bytes = bytes.map_err(|reason| format!("holds {}, which {reason}", text::one_line(name, 100)))?;
            bytes_left -= bytes.len() as u64;
            files.push(VersionFile {
                name: name.to_owned(),
                executable: entry.metadata.mode() & 0o100 != 0,
                bytes: bytes.into(),
            });
        }
        Ok(())
    };
    let mut problem = "has folders that lie too deep".to_owned();
    let is_whole = try_walk(folder, &mut |entry| match can_be_in_solution(entry).then(|| add(entry)) {
        None => Next::Skip,
        Some(Ok(())) => Next::Enter,
        Some(Err(reason)) => {
            problem = reason;
            Next::Stop
        }
    });
    if is_whole { Ok(Version::of_folder(files)) } else { Err(problem) }
}

/// Returns the first bytes of a regular file, or none if it cannot be read.
pub(super) fn read_start(folder: &Dir, name: &OsStr, count: u64) -> Vec<u8> {
    let mut start = Vec::new();
    open_file(folder, name).and_then(|file| file.take(count).read_to_end(&mut start)).map_or(Vec::new(), |_| start)
}

/// Returns the start of the regular file `name` as text, if there is one.
pub(super) fn read_text(folder: &Path, name: &str, count: usize) -> Option<String> {
    let folder = open(folder).ok().filter(|folder| folder.symlink_metadata(name).is_ok_and(|file| file.is_file()))?;
    Some(String::from_utf8_lossy(&read_start(&folder, name.as_ref(), count as u64)).into_owned())
}

fn open_file(folder: &Dir, name: &OsStr) -> io::Result<cap_std::fs::File> {
    folder.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))
}

pub(super) fn read_file(folder: &Dir, name: &OsStr, seen: &Metadata, bytes_left: u64) -> Result<Vec<u8>, String> {
    let too_large = || format!("is larger than the limit of {}", units::show_size(Version::MAX_BYTES));
    let check = |file: &Metadata| match file {
        _ if file.is_symlink() => Err("is a link, not a regular file".to_owned()),
        _ if file.is_dir() => Err("is a folder, not a regular file".to_owned()),
        _ if !file.is_file() => Err("is not a regular file".to_owned()),
        _ if file.len() > bytes_left => Err(too_large()),
        _ => Ok(()),
    };
    let unreadable = |error: io::Error| format!("cannot be read: {error}");
    check(seen)?;
    // The file may have been swapped since it was seen, so the open must not block and the check is repeated.
    let file = open_file(folder, name).map_err(unreadable)?;
    check(&file.metadata().map_err(unreadable)?)?;
    let mut bytes = Vec::with_capacity(seen.len() as usize);
    file.take(bytes_left + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > bytes_left { Err(too_large()) } else { Ok(bytes) }
}
