//! Loads a task from the files that describe it, in any supported format.

pub(crate) mod agent_files;
mod autoresearch;
mod coral;
mod detect;
pub(crate) mod downloads;
mod evolve;
mod flags;
mod folder;
mod galapagos;
mod harbor;
pub(crate) mod hash;
pub(crate) mod hash_cache;
mod inference;
mod manifest;
mod mounts;
mod native;
mod needs;
mod outline;
mod outputs;
mod overrides;
pub(crate) mod pack;
mod private;
pub(crate) mod proposal;
mod protected;
pub(crate) mod public;
mod python;
pub(crate) mod references;
pub(crate) mod repository;
pub(crate) mod rules;
mod script;
mod secrets;
mod shinka;
mod stages;
#[cfg(test)]
mod tests;
mod text;
mod unsupported;
mod versions;
mod yaml;

use std::path::Path;

use serde::de::DeserializeOwned;

use self::detect::Detected;
pub(crate) use self::detect::{find, is_config, is_task, one_or_all};
pub(crate) use self::flags::TaskOptions;
pub(crate) use self::native::schema;
pub(crate) use self::outputs::is_output;
use self::overrides::Overrides;
pub(crate) use self::python::DEFAULT_IMAGE;
pub(crate) use self::secrets::is_secret;
pub(crate) use self::versions::{Admitted, admit, admit_changes};
pub(crate) use self::yaml::Document;
use crate::domain::{Error, Format, Result, Skill, Task, TaskKeys};

/// Loads and validates the task at `path`: a manifest, or a task's folder. It reads every file of the task.
pub(crate) fn load(path: &Path) -> Result<Task> {
    load_with(path, &TaskKeys::new())
}

/// Loads a task as [`load`] does, with `keys` overriding it: those of `task.yaml`, and `format`, `program`, `evaluator`
/// and `config`.
pub(crate) fn load_with(path: &Path, keys: &TaskKeys) -> Result<Task> {
    load_overridden(path, keys, Overrides::parse(keys)?)
}

fn load_overridden(path: &Path, keys: &TaskKeys, overrides: Overrides) -> Result<Task> {
    let mut task = match detect::detect(path, &overrides.selection)? {
        Detected::Manifest(format, _) | Detected::Folder(format, _) if overrides.selection.config.is_some() => {
            return Err(cannot_apply("config", format));
        }
        Detected::Manifest(Format::Harbor, manifest) => load_harbor(&manifest, &overrides)?,
        Detected::Manifest(Format::Native, manifest) => native::load(&manifest, &overrides)?,
        Detected::Manifest(Format::Coral, manifest) => coral::load(&manifest, &overrides)?,
        Detected::Folder(Format::Shinka, root) => shinka::load(root, &overrides)?,
        Detected::Folder(_, root) => autoresearch::load(root, &overrides)?,
        Detected::Manifest(_, card) => galapagos::load(&card, &overrides)?,
        Detected::Evolve(root, config) => evolve::load(root, config.as_deref(), &overrides)?,
    };
    task.keys.clone_from(keys);
    inference::apply(&mut task, &overrides);
    // The task must load the same after the repository has gained commits.
    if let Some(repository) = &task.solution.repository {
        task.keys.insert("revision".into(), repository.base.commit.clone().into());
    }
    task.hash = hash::of_task(&task)?;
    // This follows the hash, which has always covered the whole seed.
    secrets::remove_from_seed(&mut task.solution);
    Ok(task)
}

fn load_harbor(manifest: &Path, overrides: &Overrides) -> Result<Task> {
    let named = [("program", &overrides.selection.program), ("evaluator", &overrides.selection.evaluator)];
    if let Some((key, _)) = named.into_iter().find(|(_, name)| name.is_some()) {
        return Err(cannot_apply(key, Format::Harbor));
    }
    let mut task = harbor::load(manifest)?;
    native::apply_overrides(&mut task, overrides)?;
    Ok(task)
}

fn cannot_apply(key: &str, format: Format) -> Error {
    Error::usage(format!("--{key} cannot apply to a {format} task")).with_mend("remove it, or give another --format")
}

/// Reads a skill from a Markdown file.
pub(crate) fn read_skill(path: &Path) -> Result<Skill> {
    let refuse = |why| Error::usage(format!("the skill {} {why}", text::show_path(path))).with_mend("shorten it");
    Skill::new(&text::read(path)?).map_err(refuse)
}

/// Reads a YAML or JSON file. An error names the file, the line and the likely fix.
pub(crate) fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    yaml::Document::read(path)?.parse()
}
