//! Lists and hashes the folder of an agent's own files.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;

use super::folder::Folder;
use super::hash;
use super::secrets::is_secret;
use super::text::show_path;
use crate::domain::{AgentFiles, Context, Error, Result, Task, TaskMount, container_layout};

/// Reads the folder at `path` by the rules of a task's folder. A `.env` is left out, since the files go into records.
pub fn read(path: &Path) -> Result<AgentFiles> {
    let root = path.canonicalize().or_usage(|| format!("cannot read {}", show_path(path)))?;
    if !root.is_dir() {
        return Err(
            Error::usage(format!("{} is not a folder", show_path(path))).with_mend("give the folder that holds it")
        );
    }
    let mut folder = Folder::list(&root, &root)?;
    folder.leave_out(is_secret);
    let files = hash::files(&folder, &BTreeSet::new(), &BTreeSet::new())?;
    if files.is_empty() {
        return Err(
            Error::usage(format!("{} holds no file", show_path(path))).with_mend("put the agent's program there")
        );
    }
    let listing = files.iter().map(|file| json!([file.name, file.executable, file.sha256])).collect();
    Ok(AgentFiles { sha256: hash::of_value(listing), files: files.into(), is_stored: false })
}

/// Refuses files that would show the agent what `task` holds back, or whose place the task has taken.
pub fn check(own: &AgentFiles, task: &Task) -> Result<()> {
    let mounts = &task.environment.mounts;
    if let Some(mount) = mounts.iter().find(|mount| Path::new(&mount.target).starts_with(container_layout::AGENT_FILES))
    {
        return Err(Error::usage(format!("the task has a mount at {}, where the agent's files go", mount.target))
            .with_mend("remove that mount, or give it another place"));
    }
    // A manifest is never shown to an agent, since it may hold the answer.
    let closed = task.files.iter().filter(|file| !file.is_open()).map(|file| &file.host_path).chain([&task.source]);
    let closed = closed.chain(mounts.iter().filter(|mount| mount.scorer_only).filter_map(TaskMount::host_path));
    let closed: BTreeSet<&Path> = closed.map(|path| path.as_path()).collect();
    match own.files.iter().find(|file| file.host_path.ancestors().any(|path| closed.contains(path))) {
        None => Ok(()),
        Some(file) => {
            Err(Error::usage(format!("the agent's files would show it the task's {}", show_path(&file.host_path)))
                .with_mend("keep the agent's program in a folder of its own"))
        }
    }
}
