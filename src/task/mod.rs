//! Loading a task from the files that describe it.

mod folder;
mod harbor;
mod hash;
mod mounts;
mod native;
mod outline;
mod private;
pub(crate) mod rules;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

pub(crate) use self::native::schema;
use crate::domain::{Context, Error, Result, Task};

/// Loads and validates the task at `path`: a manifest, or the folder that holds one. It reads every file of the task.
pub(crate) fn load(path: &Path) -> Result<Task> {
    let toml = if path.is_dir() { path.join(harbor::MANIFEST_NAME) } else { path.to_owned() };
    let is_harbor = toml.ends_with(harbor::MANIFEST_NAME) && toml.exists();
    let mut task = if is_harbor { harbor::load(&toml)? } else { native::load(&find_manifest(path)?)? };
    task.hash = hash::of_task(&task)?;
    Ok(task)
}

/// Reads a YAML or JSON file. An error names the file, the line and the likely mend.
pub(crate) fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    yaml::Document::read(path)?.parse()
}

fn find_manifest(path: &Path) -> Result<PathBuf> {
    let mend = "give the path of a task.yaml, or of the folder that holds one";
    let metadata = path
        .metadata()
        .or_usage(|| format!("cannot read the task {}", text::shown(path)))
        .map_err(|error| error.with_mend(mend))?;
    if !metadata.is_dir() {
        return Ok(path.to_owned());
    }
    let mut found =
        native::MANIFEST_NAMES.iter().map(|name| path.join(name)).filter(|path| path.is_symlink() || path.exists());
    match (found.next(), found.next()) {
        (Some(manifest), None) => Ok(manifest),
        (None, _) => Err(Error::usage(format!("{} holds no task.yaml", text::shown(path))).with_mend(mend)),
        (Some(_), Some(_)) => Err(Error::usage(format!("{} holds both task.yaml and task.yml", text::shown(path)))
            .with_mend("remove one, or give the path of the one that you mean")),
    }
}
