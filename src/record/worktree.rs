//! Finds how a checkout differs from its repository's seed, with no help from git. The checkout may be the agent's, so
//! no link is followed, every size is bounded, and its `.git` is never read.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, MetadataExt};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::survey::changed;
use super::untrusted::{Next, WalkEntry, can_be_in_solution, open, read_file, read_start, try_walk};
use crate::domain::repository::is_git_folder;
use crate::domain::units::show_size;
use crate::domain::{Blob, Changes, FileMode, Repository, text};

/// The most entries that a walk looks at, ignored ones included.
const MAX_ENTRIES: usize = 4 * Repository::MAX_FILES;
/// The most bytes of all `.gitignore` files together, since each is compiled on every walk.
const MAX_RULE_BYTES: u64 = 1 << 20;
/// How a compiled program or library starts. A new one is build output even if no rule says so.
const COMPILED: [&[u8]; 2] = [b"\x7fELF", b"!<arch>\n"];
const HELP: &str = "list build output in .gitignore";

/// What identifies a file's state without reading it. No program can set the time of the last change.
type FileState = (u64, u64, SystemTime);

/// The states in which files were found to have the seed's contents, so that they need not be read again.
#[derive(Default)]
pub struct Unchanged(HashMap<String, FileState>);

/// Visits each folder, file and link of a checkout that git would not ignore. Returns whether it came to the end.
pub(super) fn walk(folder: &Dir, repository: &Repository, visit: &mut dyn FnMut(&WalkEntry) -> Next) -> bool {
    let mut rules = Rules::new(repository);
    rules.read(folder, Path::new(""));
    let mut entries = 0;
    try_walk(folder, &mut |entry| {
        entries += 1;
        let (name, is_folder) = (entry.path.to_string_lossy(), entry.metadata.is_dir());
        let is_tracked = if is_folder { repository.has_folder(&name) } else { repository.files.contains_key(&*name) };
        rules.leave_all_but_those_above(entry.path);
        let is_ignored = || !can_be_in_solution(entry) || rules.ignore(entry.path, is_folder);
        if entries > MAX_ENTRIES {
            return Next::Stop;
        } else if !is_tracked && (is_git_folder(&entry.name.to_string_lossy()) || is_ignored()) {
            return Next::Skip;
        }
        if is_folder && is_ignored() {
            rules.enter_ignored(entry.path);
        } else if let Some(inner) = is_folder.then(|| entry.parent.open_dir_nofollow(entry.name).ok()).flatten() {
            rules.read(&inner, entry.path);
        }
        visit(entry)
    })
}

/// Reads the changes in the checkout `name` in `folder`, if there is one. An error says why it cannot be a version.
/// The paths for which `is_skipped` holds are left out, unless they are files of the seed.
pub fn read_changes(
    (folder, name): (&Path, &str),
    repository: &Repository,
    unchanged: &mut Unchanged,
    is_skipped: &dyn Fn(&Path) -> bool,
) -> Option<Result<Changes, String>> {
    let folder = open(folder).ok().filter(|folder| folder.symlink_metadata(name).is_ok())?;
    let Ok(checkout) = folder.open_dir_nofollow(name) else { return Some(Err(format!("{name} is not a folder"))) };
    let mut reader = Reader { repository, unchanged, changes: Changes::new(), present: HashSet::new(), bytes: 0 };
    let mut problem = format!("has folders that lie too deep, or more than {MAX_ENTRIES} entries; {HELP}");
    let is_whole = walk(&checkout, repository, &mut |entry| {
        let is_tracked = || entry.path.to_str().is_some_and(|name| repository.files.contains_key(name));
        if is_skipped(entry.path) && !is_tracked() {
            return Next::Skip;
        }
        match reader.add(entry) {
            Ok(()) => Next::Enter,
            // A tool's temporary file may be gone before it is read.
            Err(_) if !is_tracked() && entry.parent.symlink_metadata(entry.name).is_err() => Next::Skip,
            Err(reason) => {
                problem = reason;
                Next::Stop
            }
        }
    });
    let Reader { mut changes, present, .. } = reader;
    let deleted = repository.files.keys().filter(|name| !present.contains(name.as_str()));
    changes.extend(deleted.map(|name| (name.clone(), None)));
    Some(if is_whole { Ok(changes) } else { Err(format!("{name} {problem}")) })
}

struct Reader<'a> {
    repository: &'a Repository,
    unchanged: &'a mut Unchanged,
    changes: Changes,
    /// The seed's files that are still there.
    present: HashSet<&'a str>,
    /// The size of the changed files.
    bytes: u64,
}

impl Reader<'_> {
    fn add(&mut self, entry: &WalkEntry) -> Result<(), String> {
        let metadata = entry.metadata;
        let fault = |why: &str| format!("holds {}, which {why}", text::one_line(&entry.path.to_string_lossy(), 100));
        if metadata.is_dir() {
            // A folder that cannot be listed would look like the deletion of its files.
            let listing = entry.parent.open_dir_nofollow(entry.name).and_then(|folder| folder.entries());
            return listing.map(drop).map_err(|error| fault(&format!("cannot be read: {error}")));
        } else if !metadata.is_file() && !metadata.is_symlink() {
            return Ok(());
        }
        let name = entry.path.to_str().ok_or_else(|| fault("has a name that is not UTF-8"))?;
        let mode = match metadata.mode() & 0o100 {
            _ if metadata.is_symlink() => FileMode::Link,
            0 => FileMode::Regular,
            _ => FileMode::Executable,
        };
        let tracked = self.repository.files.get_key_value(name);
        self.present.extend(tracked.map(|(name, _)| name.as_str()));
        let (state, was_settled) = ((metadata.ino(), metadata.len(), changed(metadata)), is_settled(metadata));
        // A compiled file is kept only if the seed has it, perhaps under another name.
        let is_output = tracked.is_none() && is_compiled(entry);
        let twins = || self.repository.files.values().filter(|old| old.size == metadata.len());
        if self.unchanged.0.get(name) == Some(&state) || (is_output && twins().next().is_none()) {
            return Ok(());
        }
        let bytes = match mode {
            FileMode::Link => entry
                .parent
                .read_link_contents(entry.name)
                .map(|to| to.into_os_string().into_vec())
                .map_err(|error| format!("cannot be read: {error}")),
            _ if metadata.len() > Repository::MAX_FILE_BYTES => {
                Err(format!("is larger than the limit of {}; {HELP}", show_size(Repository::MAX_FILE_BYTES)))
            }
            _ => read_file(entry.parent, entry.name, metadata, Repository::MAX_FILE_BYTES),
        };
        let bytes = bytes.map_err(|reason| fault(&reason))?;
        if is_output && !twins().any(|old| old.id == self.repository.object_id(&bytes)) {
            return Ok(());
        }
        let is_same = tracked.is_some_and(|(_, old)| {
            (old.mode, old.size) == (mode, bytes.len() as u64) && old.id == self.repository.object_id(&bytes)
        });
        if is_same {
            self.unchanged.0.extend(was_settled.then(|| (name.to_owned(), state)));
            return Ok(());
        }
        self.bytes += bytes.len() as u64;
        self.changes.insert(name.to_owned(), Some(Blob { mode, bytes: bytes.into() }));
        let limit =
            match (self.changes.len() > Repository::MAX_CHANGED_FILES, self.bytes > Repository::MAX_CHANGED_BYTES) {
                (true, _) => format!("{} files", Repository::MAX_CHANGED_FILES),
                (_, true) => show_size(Repository::MAX_CHANGED_BYTES),
                _ => return Ok(()),
            };
        Err(format!("adds or changes more than the limit of {limit}; {HELP}"))
    }
}

/// Whether a later write would give the file another time. Some file systems keep only whole seconds.
fn is_settled(metadata: &Metadata) -> bool {
    let tick = if metadata.ctime_nsec() == 0 { Duration::from_secs(2) } else { Duration::from_millis(50) };
    changed(metadata).elapsed().is_ok_and(|age| age > tick)
}

fn is_compiled(entry: &WalkEntry) -> bool {
    let start = read_start(entry.parent, entry.name, 8);
    COMPILED.iter().any(|magic| start.starts_with(magic))
}

/// The ignore rules that hold at a walk's current place, outermost first.
struct Rules<'a> {
    repository: &'a Repository,
    outer: Vec<(&'a str, Gitignore)>,
    /// Each folder with its rules. One with `None` is ignored as a whole, and is entered only for its tracked files.
    inner: Vec<(PathBuf, Option<Gitignore>)>,
    bytes_left: u64,
}

impl<'a> Rules<'a> {
    fn new(repository: &'a Repository) -> Self {
        let outer = repository.outer_ignores.iter().map(|(above, rules)| (above.as_str(), compile(rules))).collect();
        Self { repository, outer, inner: Vec::new(), bytes_left: MAX_RULE_BYTES }
    }

    fn read(&mut self, folder: &Dir, path: &Path) {
        let name = ".gitignore".as_ref();
        let Ok(metadata) = folder.symlink_metadata(name) else { return };
        if let Ok(bytes) = read_file(folder, name, &metadata, self.bytes_left) {
            self.bytes_left -= bytes.len() as u64;
            self.inner.push((path.to_owned(), Some(compile(&String::from_utf8_lossy(&bytes)))));
        }
    }

    fn enter_ignored(&mut self, path: &Path) {
        self.inner.push((path.to_owned(), None));
    }

    fn leave_all_but_those_above(&mut self, path: &Path) {
        while self.inner.pop_if(|(folder, _)| !path.starts_with(folder)).is_some() {}
    }

    /// Whether git would ignore `path`. The innermost file with a rule for it decides.
    fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let decide = |rules: &Gitignore, path: &Path| {
            let found = rules.matched(path, is_folder);
            (!found.is_none()).then(|| found.is_ignore())
        };
        let mut inner = self.inner.iter().rev().filter_map(|(folder, rules)| match rules {
            Some(rules) => decide(rules, path.strip_prefix(folder).ok()?),
            None => Some(true),
        });
        let mut outer = self.outer.iter().rev().filter_map(|(above, rules)| {
            decide(rules, &Path::new(self.repository.prefix.strip_prefix(above)?).join(path))
        });
        inner.next().or_else(|| outer.next()).unwrap_or(false)
    }
}

fn compile(rules: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for rule in rules.trim_start_matches('\u{feff}').lines() {
        // Git, too, passes over a rule that is not well formed.
        if let Err(error) = builder.add_line(None, rule) {
            tracing::trace!(%error, "cannot read a rule of a .gitignore");
        }
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
