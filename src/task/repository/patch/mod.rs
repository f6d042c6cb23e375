//! Turns changes into a patch that `git apply` takes, and back. It is done in memory, so no path of the agent's is ever
//! opened.

mod encoding;
mod read;
mod write;

pub(super) use self::encoding::quote;
use super::git::Objects;
use crate::domain::repository::parents;
use crate::domain::units::show_size;
use crate::domain::{Blob, Changes, Error, FileMode, Protection, Repository, Result, Version, text};

/// Why there is no patch, or no reading of one.
enum Fault {
    /// The version is at fault. The text says how.
    Invalid(String),
    Host(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Host(error)
    }
}

impl From<&str> for Fault {
    fn from(reason: &str) -> Self {
        Self::Invalid(reason.into())
    }
}

fn split<T>(result: Result<T, Fault>) -> Result<Result<T, String>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Fault::Invalid(reason)) => Ok(Err(reason)),
        Err(Fault::Host(error)) => Err(error),
    }
}

/// Returns the version that makes `changes`. The inner error says why they can be no version.
pub fn write(repository: &Repository, changes: &Changes) -> Result<Result<Version, String>> {
    let written = check(repository, changes)
        .and_then(|()| write::patch(repository, changes, &mut Objects::of(&repository.base.folder)));
    split(written.map(Version::of_file))
}

/// Returns the changes that a version makes. The inner error says why it is no patch against the seed.
pub fn read(repository: &Repository, version: &Version) -> Result<Result<Changes, String>> {
    let patch = version.files().first().map_or(&[][..], |file| &file.bytes);
    let changes = read::changes(repository, patch, &mut Objects::of(&repository.base.folder));
    split(changes.and_then(|changes| check(repository, &changes).map(|()| changes)))
}

/// Returns what must change in a checkout that has the changes `now`, for it to become `version`.
pub fn to_reach(repository: &Repository, now: &Changes, version: &Version) -> Result<Result<Changes, String>> {
    let mut wanted = match read(repository, version)? {
        Ok(wanted) => wanted,
        Err(reason) => return Ok(Err(reason)),
    };
    let mut objects = Objects::of(&repository.base.folder);
    for name in now.keys() {
        if !wanted.contains_key(name) {
            let seeds = repository
                .files
                .get(name)
                .map(|old| Ok::<_, Error>(Blob { mode: old.mode, bytes: objects.read(old)?.into() }));
            wanted.insert(name.clone(), seeds.transpose()?);
        }
    }
    wanted.retain(|name, blob| now.get(name) != Some(blob));
    Ok(Ok(wanted))
}

/// Removes the changes to what is protected or secret, and returns their names.
pub fn drop_protected(repository: &Repository, protection: &Protection, changes: &mut Changes) -> Vec<String> {
    // The commit still has its secret files, so git would refuse a patch that puts something in their way.
    let is_in_secrets_way = |name: &str| {
        let overlaps = |secret: &String| parents(secret).any(|it| it == name) || parents(name).any(|it| it == secret);
        repository.secrets.iter().any(|secret| secret == name || overlaps(secret))
    };
    let dropped = changes.extract_if(.., |name, _| protection.covers(name) || is_in_secrets_way(name));
    dropped.map(|(name, _)| name).collect()
}

/// Refuses changes that git, or a file system, would not take.
fn check(repository: &Repository, changes: &Changes) -> Result<(), Fault> {
    let exists = |name: &str| changes.get(name).map_or(repository.files.contains_key(name), Option::is_some);
    for (name, blob) in changes.iter().filter_map(|(name, blob)| Some((name, blob.as_ref()?))) {
        let folder = format!("{name}/");
        let mut below = repository.files.range(folder.clone()..).take_while(|(other, _)| other.starts_with(&folder));
        let is_target = |text: &str| !text.is_empty() && !text.contains('\0') && text.len() <= Version::MAX_NAME_BYTES;
        let is_read_by_git = name.rsplit('/').next().is_some_and(|file| file.eq_ignore_ascii_case(".gitmodules"));
        let problem = if !Repository::is_valid_name(name) {
            "has a name that is too long, or that git refuses"
        } else if parents(name).any(exists) || below.any(|(other, _)| exists(other)) {
            "is in the way of another file"
        } else if blob.mode == FileMode::Link && (is_read_by_git || !str::from_utf8(&blob.bytes).is_ok_and(is_target)) {
            "is a link that cannot be stored"
        } else {
            continue;
        };
        return Err(Fault::Invalid(format!("{} {problem}", text::one_line(name, 100))));
    }
    Ok(())
}

fn too_large(what: &str, limit: u64) -> Fault {
    Fault::Invalid(format!("{what} larger than the limit of {}; list build output in .gitignore", show_size(limit)))
}
