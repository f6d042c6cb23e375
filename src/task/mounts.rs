//! Parses and checks a task's mounts, whatever its format.

use std::path::{Path, PathBuf};

use super::folder::{Folder, name_of};
use crate::domain::{Error, MountedFrom, Result, TaskFile, TaskMount, container_layout};

/// The folders that a mount may neither cover nor lie within.
const RESERVED: [&str; 9] = [
    container_layout::WORKSPACE,
    container_layout::AGENT_HOME,
    "/opt/sandbox",
    "/var/lib/sandbox",
    "/etc",
    "/proc",
    "/sys",
    "/dev",
    "/usr",
];

/// Splits `SOURCE:TARGET`, or `SOURCE:TARGET:ro`, into its source and target.
pub fn split(line: &str) -> Result<(&str, &str)> {
    if line.ends_with(":rw") {
        return Err(Error::usage("mounts are read-only").with_mend("remove `:rw`"));
    }
    let parts = line.strip_suffix(":ro").unwrap_or(line).rsplit_once(':');
    parts.ok_or_else(|| Error::usage(format!("`{line}` has no target")).with_mend("write it like data:/data"))
}

/// Checks a mount's target, and finds its source in the task's folder or on the host.
pub fn resolve((source, target): (&str, &str), scorer_only: bool, folder: &Folder) -> Result<TaskMount> {
    let not_absolute = || Error::usage(format!("`{target}` is not an absolute path")).with_mend("write it like /data");
    let target = format!("/{}", name_of(target.strip_prefix('/').ok_or_else(not_absolute)?)?);
    let within_eval = Path::new(&target).strip_prefix(container_layout::EVAL).ok().and_then(Path::to_str);
    let overlaps = |path: &str, other: &str| Path::new(path).starts_with(other) || Path::new(other).starts_with(path);
    if target == "/tmp"
        || RESERVED.iter().any(|reserved| overlaps(&target, reserved))
        || within_eval.is_some_and(|name| folder.files().keys().any(|file| overlaps(name, file)))
    {
        return Err(Error::usage(format!("a mount at {target} would cover files that the container needs"))
            .with_mend("choose another place, like /data"));
    }
    let source = match (source.strip_prefix("~/"), name_of(source)) {
        (None, Ok(name)) if folder.files().contains_key(&name) || folder.below(&name).next().is_some() => {
            MountedFrom::Task(name)
        }
        (None, Ok(name)) => return Err(folder.missing(&name)),
        (Some(rest), _) => MountedFrom::Host(real_path(&std::env::home_dir().unwrap_or_default().join(rest))),
        (None, Err(_)) => MountedFrom::Host(real_path(&folder.root().join(source))),
    };
    Ok(TaskMount { source, target, scorer_only })
}

/// Resolves the links in `path`, so that the user agrees to the real location. A missing path is reported later, when a
/// container needs it.
fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Refuses mounts that cover each other, or that would show the agent what the task holds back.
pub fn check(mounts: &[TaskMount], files: &[TaskFile]) -> Result<()> {
    for (index, mount) in mounts.iter().enumerate() {
        let others = || mounts.iter().enumerate().filter(|(other, _)| *other != index).map(|(_, other)| other);
        if let Some(outer) = others().find(|other| Path::new(&mount.target).starts_with(&other.target)) {
            return Err(Error::usage(format!("the mounts at {} and {} overlap", outer.target, mount.target))
                .with_mend("give each a place of its own"));
        }
        let (MountedFrom::Host(source), false) = (&mount.source, mount.scorer_only) else { continue };
        let closed_files = files.iter().filter(|file| !file.is_open()).map(|file| &file.host_path);
        let closed_mounts = others().filter(|other| other.scorer_only).filter_map(TaskMount::host_path);
        if let Some(exposed) = closed_files.chain(closed_mounts).find(|closed| closed.starts_with(source)) {
            return Err(Error::usage(format!(
                "the mount at {} would show the agent {}",
                mount.target,
                exposed.display()
            ))
            .with_mend("mount a folder that holds nothing private or hidden"));
        }
    }
    Ok(())
}
