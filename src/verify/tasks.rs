//! Finds a record's task and container settings. The grants that a record claims count for nothing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::VerifyOptions;
use super::finding::Finding;
use crate::config::ImageOptions;
use crate::domain::{ContainerSettings, Error, ImageChoice, Result, Task, TaskKeys, text};
use crate::environment::RunContext;
use crate::record::State;
use crate::task;

/// The keys that a record may override in its task unasked, because they choose no file, program, package or variable.
const INERT_KEYS: [&str; 15] = [
    "format",
    // Every run of a repository task pins this, and it chooses only among the commits of the task's own repository.
    "revision",
    "name",
    "description",
    "agent",
    "reference_score",
    "failure_score",
    "scorer.direction",
    "scorer.repeats",
    "scorer.timed",
    "scorer.metric",
    "scorer.timeout",
    "environment.memory",
    "environment.cpus",
    "environment.disk",
];

pub struct TaskFinder<'a> {
    options: &'a VerifyOptions,
    /// The tasks that `--task` names.
    given: Vec<PathBuf>,
    /// The tasks loaded so far, by their path, their keys as JSON, and whether only their public data counts.
    loaded: HashMap<(PathBuf, String, bool), Result<Arc<Task>>>,
}

impl<'a> TaskFinder<'a> {
    pub fn new(options: &'a VerifyOptions) -> Result<Self> {
        let mut given = Vec::new();
        for path in &options.task {
            if !path.exists() {
                return Err(Error::usage(format!("--task: {} does not exist", path.display())));
            }
            given.extend(task::one_or_all(path)?);
        }
        Ok(Self { options, given, loaded: HashMap::new() })
    }

    /// Finds the record's task among those given, by name and hash, then by name, then by hash. With `is_only_task`, a
    /// lone `--task` matches whatever its name. Returns `None` if tasks were given and none matches.
    pub fn find(&mut self, state: &State, is_only_task: bool) -> Result<Option<Arc<Task>>> {
        let facts = &state.start.task;
        let keys = active_keys(&facts.keys);
        if !keys.is_empty() && !self.options.allow_keys {
            let keys = text::one_line(&keys.join(", "), 1000);
            return Err(Error::usage(format!("it overrides keys of its task that choose what is read or run: {keys}"))
                .with_mend("if you trust them, give --allow-keys"));
        }
        if self.given.is_empty() {
            return self.load_from_recorded_path(state).map(Some);
        }
        let loaded: Vec<_> = self.given.clone().iter().map(|path| self.load(path, state)).collect();
        let valid = || loaded.iter().flatten();
        let found = valid().find(|task| task.hash == facts.hash && task.name == facts.name);
        let found = found.or_else(|| valid().find(|task| task.name == facts.name));
        match (found.or_else(|| valid().find(|task| task.hash == facts.hash)), &loaded[..]) {
            (Some(task), _) => Ok(Some(task.clone())),
            (None, [only]) if is_only_task => only.clone().map(Some),
            (None, _) => loaded.iter().find_map(|task| task.clone().err()).map_or(Ok(None), Err),
        }
    }

    /// Loads the task at the path in the record. The path is followed only if the files there make it a task.
    fn load_from_recorded_path(&mut self, state: &State) -> Result<Arc<Task>> {
        let facts = &state.start.task;
        let is_config = facts.path.file_name().is_some_and(|name| task::is_config(&name.to_string_lossy()));
        let loaded = if task::is_task(&facts.path) || (is_config && facts.path.parent().is_some_and(task::is_task)) {
            self.load(&facts.path, state)
        } else {
            Err(Error::usage(format!("there is no task at {}", facts.path.display())))
        };
        loaded.map_err(|error| error.with_mend("say where the task is with --task"))
    }

    fn load(&mut self, path: &Path, state: &State) -> Result<Arc<Task>> {
        let (keys, is_public) = (&state.start.task.keys, state.terms.public);
        let load = || {
            if is_public { task::public::load(path, keys).map(|(task, _)| task) } else { task::load_with(path, keys) }
        };
        let entry = self.loaded.entry((path.to_owned(), Value::from(keys.clone()).to_string(), is_public));
        entry.or_insert_with(|| load().map(Arc::new)).clone()
    }
}

/// Lists, as `key=value`, the keys that are not among [`INERT_KEYS`].
fn active_keys(keys: &TaskKeys) -> Vec<String> {
    let leaves = keys.iter().flat_map(|(key, value)| match value.as_object() {
        Some(inner) if !INERT_KEYS.contains(&key.as_str()) => {
            inner.iter().map(|(inner, value)| (format!("{key}.{inner}"), value)).collect()
        }
        _ => vec![(key.clone(), value)],
    });
    leaves.filter(|(key, _)| !INERT_KEYS.contains(&key.as_str())).map(|(key, value)| format!("{key}={value}")).collect()
}

/// Returns the stored container settings with the user's choice of image, if the user has granted what they need.
pub async fn container_settings(
    stored: &ContainerSettings,
    task: &Task,
    options: &VerifyOptions,
    context: &RunContext,
    finding: &mut Finding,
) -> Result<ContainerSettings> {
    if !task.keys.is_empty() {
        finding.notes.push(format!("keys that override the task's: {}", Value::from(task.keys.clone())));
    }
    options.consent.check(task, &stored.egress, stored.local)?;
    let ImageChoice { image, base_image } = stored.images.clone();
    let chosen = options.images.choice();
    if chosen != ImageChoice::default() {
        if stored.local {
            return Err(Error::usage("an image cannot apply, because this run had no container"));
        }
        return Ok(ContainerSettings { images: chosen, ..stored.clone() });
    }
    ImageOptions { image: image.clone(), base_image: base_image.clone() }.check()?;
    // An image holds the scorer's interpreter, so a stranger's could give any score.
    if let Some((flag, name)) = image.map(|name| ("--image", name)).or(base_image.map(|name| ("--base-image", name))) {
        if context.exports.is_none() && context.connect().await?.inspect_image(&name).await?.is_none() {
            return Err(Error::usage(format!("it was scored with {flag} {name}, which this engine does not have"))
                .with_mend(format!("if you trust that image, give {flag} {name}")));
        }
        finding.notes.push(format!("scored with {flag} {name}, as recorded"));
    }
    Ok(stored.clone())
}
