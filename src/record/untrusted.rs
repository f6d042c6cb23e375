//! Reading folders that an agent can write, also while it does: no link is followed, and everything is bounded.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions};

use crate::domain::wire::NOT_SOLUTION;
use crate::domain::{SolutionKind, Version, VersionFile, text, units};

/// Each level holds descriptors open.
pub const MAX_DEPTH: usize = 128;

pub(super) struct Found<'a> {
    pub parent: &'a Dir,
    pub name: &'a OsStr,
    /// From the start of the walk.
    pub path: &'a Path,
    pub metadata: &'a Metadata,
}

pub(super) enum Next {
    Enter,
    Pass,
    Stop,
}

/// Visits a folder before what it holds. It breaks when told to stop, and at a folder that lies too deep.
pub(super) fn walk(folder: &Dir, visit: &mut dyn FnMut(&Found) -> Next) -> ControlFlow<()> {
    walk_below(folder, &mut PathBuf::new(), 0, visit)
}

fn walk_below(
    folder: &Dir,
    path: &mut PathBuf,
    depth: usize,
    visit: &mut dyn FnMut(&Found) -> Next,
) -> ControlFlow<()> {
    if depth > MAX_DEPTH {
        return ControlFlow::Break(());
    }
    for entry in folder.entries().into_iter().flatten().map_while(Result::ok) {
        let (name, Ok(metadata)) = (entry.file_name(), entry.metadata()) else { continue };
        path.push(&name);
        match visit(&Found { parent: folder, name: &name, path, metadata: &metadata }) {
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

/// Gives the owner its rights to a folder back, and takes set-id bits from a file.
pub(super) fn disarm(found: &Found) {
    let mode = found.metadata.mode() & 0o7777;
    let wanted = if found.metadata.is_dir() { mode | 0o700 } else { mode & !0o6000 };
    if wanted != mode && !found.metadata.is_symlink() {
        let _ = found.parent.set_permissions(found.name, cap_std::fs::PermissionsExt::from_mode(wanted));
    }
}

/// The bytes of disk below `folder`, with at least `entry_bytes` for each entry. It gives up past `enough`; what is
/// too deep to measure counts as endless.
pub fn measure(folder: &Path, entry_bytes: u64, enough: u64) -> u64 {
    let mut bytes = 0_u64;
    let mut count = |found: &Found| {
        // An agent with our own uid could hide files from us in a folder that it locked.
        if found.metadata.is_dir() && found.metadata.mode() & 0o500 != 0o500 {
            disarm(found);
        }
        bytes = bytes.saturating_add(entry_bytes.max(found.metadata.blocks() * 512));
        if bytes > enough { Next::Stop } else { Next::Enter }
    };
    let is_whole = open(folder).map_or(true, |folder| walk(&folder, &mut count).is_continue());
    if is_whole || bytes > enough { bytes } else { u64::MAX }
}

/// Changes whenever a solution does.
pub type Stamp = u64;

pub fn stamp(folder: &Path, name: &str) -> Stamp {
    let mut hasher = DefaultHasher::new();
    let mut add = |file: &Metadata| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()).hash(&mut hasher);
    let Ok(folder) = open(folder) else { return 0 };
    match (folder.open_dir_nofollow(name), folder.symlink_metadata(name)) {
        (Ok(solution), _) => {
            let mut seen = 0;
            let _ = walk(&solution, &mut |found| {
                if !is_part(found) {
                    return Next::Pass;
                }
                seen += 1;
                add(found.metadata);
                if seen > Version::MAX_FILES { Next::Stop } else { Next::Enter }
            });
        }
        (_, Ok(file)) => add(&file),
        _ => {}
    }
    hasher.finish()
}

/// Lends a descriptor of each folder of a folder solution, up to `most` of them.
pub fn visit_folders(folder: &Path, name: &str, most: usize, mut visit: impl FnMut(BorrowedFd)) {
    let Ok(solution) = open(folder).and_then(|folder| folder.open_dir_nofollow(name)) else { return };
    visit(solution.as_fd());
    let (mut folders, mut entries) = (1, 0);
    let _ = walk(&solution, &mut |found| {
        entries += 1;
        if folders >= most || entries > Version::MAX_FILES {
            return Next::Stop;
        }
        if !is_part(found) || !found.metadata.is_dir() {
            return Next::Pass;
        }
        folders += 1;
        found.parent.open_dir_nofollow(found.name).iter().for_each(|inner| visit(inner.as_fd()));
        Next::Enter
    });
}

pub(super) fn is_part(found: &Found) -> bool {
    !NOT_SOLUTION.iter().any(|name| found.name == *name)
}

/// The solution called `name` in `folder`, if there is one. An error says why it cannot be a solution.
pub fn read_version(folder: &Path, name: &str, shape: &SolutionKind) -> Result<Option<Version>, String> {
    let found = open(folder).and_then(|folder| Ok((folder.symlink_metadata(name)?, folder)));
    let (metadata, folder) = match found {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| format!("{name} cannot be read: {error}"))?,
    };
    let version = match shape {
        SolutionKind::File { .. } => {
            read_file(&folder, name.as_ref(), &metadata, Version::MAX_BYTES).map(Version::of_file)
        }
        SolutionKind::Container => return Ok(None),
        SolutionKind::Folder => {
            folder.open_dir_nofollow(name).map_err(|_| "is not a folder".into()).and_then(|folder| read_folder(&folder))
        }
    };
    version.map(Some).map_err(|why| format!("{name} {why}"))
}

fn read_folder(folder: &Dir) -> Result<Version, String> {
    let (mut files, mut entries, mut room) = (Vec::new(), 0, Version::MAX_BYTES);
    let mut add = |found: &Found| {
        entries += 1;
        if entries > Version::MAX_FILES {
            return Err(format!("has more than the limit of {} files and folders", Version::MAX_FILES));
        }
        let name = found.path.to_str().filter(|name| name.len() <= Version::MAX_NAME_BYTES);
        let name = name.ok_or("holds a name that is too long, or not UTF-8")?;
        if !found.metadata.is_dir() {
            let bytes = read_file(found.parent, found.name, found.metadata, room);
            let bytes = bytes.map_err(|why| format!("holds {}, which {why}", text::one_line(name, 100)))?;
            room -= bytes.len() as u64;
            files.push(VersionFile {
                name: name.to_owned(),
                executable: found.metadata.mode() & 0o100 != 0,
                bytes: bytes.into(),
            });
        }
        Ok(())
    };
    let mut problem = "has folders that lie too deep".to_owned();
    let walked = walk(folder, &mut |found| match is_part(found).then(|| add(found)) {
        None => Next::Pass,
        Some(Ok(())) => Next::Enter,
        Some(Err(why)) => {
            problem = why;
            Next::Stop
        }
    });
    if walked.is_break() { Err(problem) } else { Ok(Version::of_folder(files)) }
}

fn read_file(folder: &Dir, name: &OsStr, seen: &Metadata, room: u64) -> Result<Vec<u8>, String> {
    let too_large = || format!("is larger than the limit of {}", units::show_size(Version::MAX_BYTES));
    let check = |file: &Metadata| match file {
        _ if file.is_symlink() => Err("is a link, not a regular file".to_owned()),
        _ if file.is_dir() => Err("is a folder, not a regular file".to_owned()),
        _ if !file.is_file() => Err("is not a regular file".to_owned()),
        _ if file.len() > room => Err(too_large()),
        _ => Ok(()),
    };
    let unreadable = |error: io::Error| format!("cannot be read: {error}");
    check(seen)?;
    // It may have been swapped since it was seen, so opening must not block, and it is checked again.
    let file = folder.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true));
    let file = file.map_err(unreadable)?;
    check(&file.metadata().map_err(unreadable)?)?;
    let mut bytes = Vec::with_capacity(seen.len() as usize);
    file.take(room + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > room { Err(too_large()) } else { Ok(bytes) }
}
