//! Lists the files of a task's folder. A task may be untrusted, so no path or link may lead outside the folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::outputs::{is_output, is_output_file};
use super::text::{self, show_path};
pub use crate::domain::repository::parents;
use crate::domain::text::{head, is_python_module, nearest};
use crate::domain::units::show_size;
use crate::domain::{Context, Error, Result, TaskFile, Version, VersionFile};

/// The most files and folders, together, that a task may have.
pub const MAX_ENTRIES: usize = 20_000;
/// The most bytes that a task's files may have in total.
pub const MAX_BYTES: u64 = 64 << 30;

const HELP_TOO_LARGE: &str = "give the task a folder of its own, and put large data in its image";

pub struct ListedFile {
    /// The file's path, with every link resolved.
    pub host_path: PathBuf,
    pub executable: bool,
    pub size: u64,
}

/// A listing of a task's folder, made without reading any file's contents.
pub struct Folder {
    root: PathBuf,
    /// The files by their path from the root, with `/` between the parts.
    files: BTreeMap<String, ListedFile>,
}

/// Returns the absolute folder of `manifest`, which must not be a link to somewhere outside that folder.
pub fn root_of(manifest: &Path) -> Result<PathBuf> {
    let parent = manifest.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let root = parent.canonicalize().or_usage(|| format!("cannot read {}", show_path(parent)))?;
    resolve(manifest, &root)?;
    Ok(root)
}

/// Resolves the links in `path`, and refuses a target outside `root`.
fn resolve(path: &Path, root: &Path) -> Result<PathBuf> {
    let refused = |why: &str| {
        Error::usage(format!("the link {} {why}", show_path(path)))
            .with_mend("remove the link, or replace it with a copy of what it stands for")
    };
    let target = path.canonicalize().map_err(|error| refused(&format!("cannot be followed: {error}")))?;
    match target.strip_prefix(root) {
        Err(_) => Err(refused("leads outside the task's folder")),
        // A clone's settings may hold the user's credentials.
        Ok(within) if within.iter().any(|part| part == ".git") => Err(refused("leads into .git")),
        Ok(_) => Ok(target),
    }
}

/// Normalises a path from a manifest to a name in the listing, and refuses one that leads outside the folder.
pub fn name_of(written: &str) -> Result<String> {
    let outside = || {
        Error::usage(format!("`{written}` leads outside the task's folder"))
            .with_mend("copy it into the folder, and give its path from there")
    };
    if written.starts_with('/') {
        return Err(Error::usage(format!("`{written}` is an absolute path"))
            .with_mend("give its path from the task's folder, which it must not lie outside"));
    }
    let mut parts = Vec::new();
    for part in written.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop().ok_or_else(outside)?),
            _ => parts.push(part),
        }
    }
    if parts.is_empty() {
        return Err(Error::usage(format!("`{written}` names nothing within the task's folder")));
    }
    Ok(parts.join("/"))
}

/// Whether `name` is that of a tool's cache or metadata, which is never part of a task.
pub fn is_always_skipped(name: &str) -> bool {
    matches!(name, ".git" | "__pycache__" | ".DS_Store") || name.ends_with(".pyc")
}

impl Folder {
    /// Lists `root`, which is canonical. It leaves out `manifest`, tools' caches, and whatever sandbox wrote there.
    pub fn list(root: &Path, manifest: &Path) -> Result<Self> {
        Self::list_without(root, manifest, &|_| false)
    }

    /// Works like [`Self::list`], and also leaves out each file and folder for which `is_skipped` holds.
    pub fn list_without(root: &Path, manifest: &Path, is_skipped: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let mut files = BTreeMap::new();
        let (mut entries, mut bytes) = (0, 0u64);
        // Each item has a folder's name, its real path, and its ancestors' real paths, which reveal a loop of links.
        let mut pending = vec![(String::new(), root.to_owned(), Vec::new())];
        while let Some((prefix, folder, mut ancestors)) = pending.pop() {
            ancestors.push(folder.clone());
            let cannot_list = || format!("cannot list {}", show_path(&folder));
            for entry in fs::read_dir(&folder).or_usage(cannot_list)? {
                let path = entry.or_usage(cannot_list)?.path();
                if is_skipped(&path) {
                    continue;
                }
                let refused =
                    |why: &str, help: &str| Error::usage(format!("{} {why}", show_path(&path))).with_mend(help);
                let name = path.file_name().and_then(|name| name.to_str());
                let name = name.ok_or_else(|| refused("has a name that is not UTF-8", "rename it"))?;
                if is_always_skipped(name) || path == manifest || is_output(&path) {
                    continue;
                }
                let host_path = if path.is_symlink() { resolve(&path, root)? } else { path.clone() };
                let metadata = host_path.metadata().or_usage(|| format!("cannot read {}", show_path(&path)))?;
                if metadata.is_file()
                    && (host_path == manifest || is_output_file(&format!("{prefix}{name}"), &host_path))
                {
                    continue;
                } else if ancestors.contains(&host_path) {
                    return Err(refused("leads back to a folder that holds it", "remove the link"));
                } else if metadata.is_dir() {
                    pending.push((format!("{prefix}{name}/"), host_path, ancestors.clone()));
                } else if metadata.is_file() {
                    bytes = bytes.saturating_add(metadata.len());
                    let executable = metadata.permissions().mode() & 0o100 != 0;
                    files.insert(format!("{prefix}{name}"), ListedFile { host_path, executable, size: metadata.len() });
                } else {
                    return Err(refused(
                        "is a FIFO, socket or device",
                        "remove it: a task holds only files and folders",
                    ));
                }
                entries += 1;
                check_limits(root, entries, bytes)?;
            }
        }
        Ok(Self { root: root.to_owned(), files })
    }

    /// Returns the listing of a task that is already loaded. It has no sizes.
    pub fn of_files(root: &Path, files: &[TaskFile]) -> Self {
        let listed =
            |file: &TaskFile| ListedFile { host_path: file.host_path.clone(), executable: file.executable, size: 0 };
        Self { root: root.to_owned(), files: files.iter().map(|file| (file.name.clone(), listed(file))).collect() }
    }

    /// Adds the files of `other` below the folder `name`, where this listing has none of their names.
    pub fn add_below(&mut self, name: &str, other: Self) {
        for (inner, listed) in other.files {
            self.files.entry(format!("{name}/{inner}")).or_insert(listed);
        }
    }

    /// Returns a file that Python could import as `module`, or as a part of it, from some folder.
    pub fn file_of_module(&self, module: &str) -> Option<&String> {
        self.files.keys().find(|name| is_python_module(name, module))
    }

    /// Removes the files for which `is_excluded` holds from the listing, and every link to one.
    pub fn leave_out(&mut self, is_excluded: impl Fn(&str) -> bool) {
        let excluded = self.files.iter().filter(|(name, _)| is_excluded(name));
        let paths: BTreeSet<PathBuf> = excluded.map(|(_, listed)| listed.host_path.clone()).collect();
        self.files.retain(|_, listed| !paths.contains(&listed.host_path));
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn files(&self) -> &BTreeMap<String, ListedFile> {
        &self.files
    }

    /// Returns the name and entry of the file that a manifest refers to.
    pub fn file(&self, written: &str) -> Result<(String, &ListedFile)> {
        let name = name_of(written)?;
        match self.files.get(&name) {
            Some(listed) => Ok((name, listed)),
            None if self.below(&name).next().is_some() => {
                Err(Error::usage(format!("`{written}` is a folder")).with_mend("name a file in it"))
            }
            None => Err(self.missing(&name)),
        }
    }

    /// Returns the files below the folder `name`, by their paths from it.
    pub fn below(&self, name: &str) -> impl Iterator<Item = (&str, &ListedFile)> {
        let prefix = format!("{name}/");
        self.files.range(prefix.clone()..).map_while(move |(name, listed)| Some((name.strip_prefix(&prefix)?, listed)))
    }

    /// Returns the error that explains why `name` is not in the listing.
    pub fn missing(&self, name: &str) -> Error {
        if self.root.join(name).exists() {
            return Error::usage(format!("`{name}` holds none of the task's files")).with_mend(
                "copy what you mean elsewhere in the folder; the manifest, .git, caches and sandbox's outputs are left out",
            );
        }
        let names: BTreeSet<&str> = self.files.keys().flat_map(|name| parents(name).chain([name.as_str()])).collect();
        let other_case = names.iter().copied().find(|known| known.eq_ignore_ascii_case(name));
        let error = Error::usage(format!("the task's folder has no `{name}`"));
        match other_case.or_else(|| nearest(&head(name, 256), names)) {
            Some(suggestion) => error.with_mend(format!("did you mean `{suggestion}`?")),
            None => error.with_mend("create it, or give its path from the task's folder"),
        }
    }

    /// Reads the file or folder `name` as a solution.
    pub fn version(&self, name: &str) -> Result<Version> {
        let too_large = |limit: String| {
            Error::usage(format!("`{name}` is past a solution's limit of {limit}"))
                .with_mend("keep in the seed only what the agent is to change")
        };
        let single = self.files.get(name);
        let files: Vec<_> = single.map(|listed| ("", listed)).into_iter().chain(self.below(name)).collect();
        let folders: BTreeSet<&str> = files.iter().flat_map(|(name, _)| parents(name)).collect();
        if files.is_empty() {
            return Err(self.missing(name));
        } else if files.len() + folders.len() > Version::MAX_FILES {
            return Err(too_large(format!("{} files and folders", Version::MAX_FILES)));
        } else if files.iter().map(|(_, listed)| listed.size).sum::<u64>() > Version::MAX_BYTES {
            return Err(too_large(show_size(Version::MAX_BYTES)));
        }
        let read = |listed: &ListedFile| text::read_bytes(&listed.host_path, Version::MAX_BYTES);
        if let Some(listed) = single {
            return Ok(Version::of_file(read(listed)?));
        }
        let files = files.into_iter().map(|(name, listed)| {
            Ok(VersionFile { name: name.to_owned(), executable: listed.executable, bytes: read(listed)?.into() })
        });
        Ok(Version::of_folder(files.collect::<Result<_>>()?))
    }
}

pub fn check_limits(root: &Path, entries: usize, bytes: u64) -> Result<()> {
    let limit = match (entries > MAX_ENTRIES, bytes > MAX_BYTES) {
        (true, _) => format!("{MAX_ENTRIES} files and folders"),
        (_, true) => show_size(MAX_BYTES),
        _ => return Ok(()),
    };
    Err(Error::usage(format!("{} is past a task's limit of {limit}", show_path(root))).with_mend(HELP_TOO_LARGE))
}
