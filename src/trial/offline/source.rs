//! Reads a solution at a path that the user gave.

use std::path::Path;

use super::score;
use crate::domain::{Context, Protection, Result, Task, Version};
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
