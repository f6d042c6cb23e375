//! The loader for ShinkaEvolve's folders: `evaluate.py`, a program called `initial`, and a script that starts a search.

mod launcher;

use std::path::PathBuf;

use serde_json::Value;

use super::detect::{SHINKA_EVALUATOR, shinka_seed};
use super::folder::{Folder, name_of};
use super::manifest::{CascadeKey, EnvironmentKeys, Manifest, OneOrMany, ScorerKeys};
use super::native::{self, Draft};
use super::overrides::Overrides;
use super::python::{self, Sources};
use super::text;
use super::yaml::Document;
use crate::domain::{Adapter, Error, Format, Result, Task};

const LAUNCHER: &str = "run_evo.py";

pub fn load(root: PathBuf, overrides: &Overrides) -> Result<Task> {
    // An earlier search leaves its programs and its database in these folders.
    let is_result = |path: &std::path::Path| {
        path.parent() == Some(&root)
            && path.is_dir()
            && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"results"))
    };
    let mut folder = Folder::list_without(&root, &root, &is_result)?;
    let in_folder = |error: Error| error.about(text::show_path(&root));
    let seed = match &overrides.selection.program {
        Some(named) => name_of(named)?,
        None => shinka_seed(&root)
            .ok_or_else(|| in_folder(Error::usage("there is no initial.py, nor an `initial` of another language")))
            .map_err(|error| error.with_mend("name the seed with --program"))?,
    };
    let evaluator = overrides.selection.evaluator.as_deref().unwrap_or(SHINKA_EVALUATOR);
    let evaluator = folder.file(evaluator).map_err(in_folder)?.0;
    let launcher =
        folder.files().get(LAUNCHER).map(|file| text::read(&file.host_path)).transpose()?.unwrap_or_default();
    let prompt = launcher::prompt(&launcher).or_else(|| prompt_of_config(&folder)).unwrap_or_default();
    // These say which models search, which is no part of the task.
    folder.leave_out(|name| name == LAUNCHER || is_config(name));

    let sources = Sources::read(&folder, Some(&evaluator), Some(&seed));
    let listed = python::listed_requirements(&folder, &evaluator, overrides)?;
    let scorer = ScorerKeys {
        python: Some(evaluator),
        cascade: Some(CascadeKey::Switch(false)),
        timeout: launcher::seconds(&launcher).map(|seconds| seconds.to_string()),
        ..ScorerKeys::default()
    };
    let pip = Some(OneOrMany::Many(sources.with_imported_packages(listed)));
    let manifest = Manifest {
        description: Some(native::description_from(&seed, &prompt)),
        solution: Some(seed),
        scorer: Some(scorer),
        environment: Some(EnvironmentKeys { pip, ..EnvironmentKeys::default() }),
        ..Manifest::default()
    };
    let document = Document::of_value(&text::show_path(&root), &Value::Null);
    let mut task = native::build(Draft { manifest, folder, source: root, document, aliases: &[] }, overrides)?;
    native::adapt(&mut task, Adapter::Shinka, overrides);
    Ok(Task { format: Format::Shinka, ..task })
}

fn is_config(name: &str) -> bool {
    name.starts_with("shinka") && name.ends_with(".yaml")
}

/// Returns the prompt of the first config that has one.
fn prompt_of_config(folder: &Folder) -> Option<String> {
    folder.files().iter().filter(|(name, _)| is_config(name)).find_map(|(_, file)| {
        let config: Value = Document::read(&file.host_path).ok()?.lenient().parse().ok()?;
        Some(config.pointer("/evo_config/task_sys_msg")?.as_str()?.to_owned())
    })
}
