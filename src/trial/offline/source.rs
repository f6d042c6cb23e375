//! Reads a solution at a path that the user gave.

use std::path::{self, Path};

use super::score;
use super::submission::Offered;
use crate::domain::{Context, Error, Protection, Result, Task, Version};
use crate::record::{self, Unchanged};
use crate::task;

/// Reads the solution at `path`, or else returns the seed. For a repository, that is a checkout or a patch.
pub fn read_solution(task: &Task, path: Option<&Path>) -> Result<Version> {
    let Some(path) = path.filter(|path| task.solution.repository.is_some() && path.is_dir()) else {
        return score::read_solution(task, path);
    };
    let cannot = || format!("cannot score {}", path.display());
    let real = path.canonicalize().or_usage(cannot)?;
    let place = real.parent().zip(real.file_name().and_then(|name| name.to_str()));
    let place = place.ok_or("its name is not UTF-8").or_usage(cannot)?;
    // The scoring drops what is protected, and says so.
    read(task, place, &Protection::default())?.unwrap_or(Err("it is gone".into())).or_usage(cannot)
}

/// Reads the submitted solution. The inner error says why the entrant's file is no solution, and the outer one that the
/// caller's path leads nowhere.
pub fn read_submitted(task: &Task, file: &Path) -> Result<Offered> {
    let cannot = || format!("cannot submit {}", file.display());
    let path = path::absolute(file).or_usage(cannot)?;
    // What lies below here may be a stranger's checkout, in which a folder can be a link too.
    let here = std::env::current_dir().or_usage(cannot)?;
    let is_link = |folder: &Path| folder.starts_with(&here) && folder.is_symlink();
    if path.ancestors().skip(1).any(is_link) {
        return Ok(Err("a folder on its path is a link".into()));
    }
    let place = path.parent().zip(path.file_name().and_then(|name| name.to_str()));
    let (folder, name) = place.ok_or("it has no name, or one that is not UTF-8").or_usage(cannot)?;
    match read_entry(task, folder, name)? {
        None => Err(Error::usage(format!("{}: there is no such file", cannot()))),
        // A repository's seed is the empty patch.
        Some(Ok(version)) if version.is_blank() && task.solution.repository.is_none() => {
            Ok(Err(format!("{name} is blank")))
        }
        Some(found) => Ok(found),
    }
}

/// Reads the solution `name` in `folder`, without what is protected. The inner error says why it is no solution.
pub fn read_entry(task: &Task, folder: &Path, name: &str) -> Result<Option<Result<Version, String>>> {
    Ok(match read(task, (folder, name), &task.solution.protection)? {
        Some(Ok(version)) => Some(task::admit(&task.solution, version)?.map(|admitted| admitted.version)),
        other => other,
    })
}

fn read(
    task: &Task,
    (folder, name): (&Path, &str),
    protection: &Protection,
) -> Result<Option<Result<Version, String>>> {
    let checkout = folder.join(name);
    let Some(repository) = task.solution.repository.as_ref().filter(|_| checkout.is_dir()) else {
        return Ok(record::read_version(folder, name, &task.solution.shape).transpose());
    };
    // The user's own checkout holds the task, its runs, and perhaps keys.
    let is_skipped = |within: &Path| {
        let path = checkout.join(within);
        path == task.source
            || task::is_secret(&within.to_string_lossy())
            || (!path.is_symlink() && path.is_dir() && task::is_output(&path))
    };
    Ok(match record::read_changes((folder, name), repository, &mut Unchanged::default(), &is_skipped) {
        Some(Ok(changes)) => {
            Some(task::admit_changes(repository, protection, changes)?.map(|admitted| admitted.version))
        }
        Some(Err(reason)) => Some(Err(reason)),
        None => None,
    })
}
