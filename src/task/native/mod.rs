//! The loader for `task.yaml`.

mod bench;
mod environment;
mod merge;
mod repository;
mod scorer;
mod workflow;

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::folder::{self, Folder};
use super::manifest::{AgentKeys, Manifest, OneOrMany};
use super::overrides::Overrides;
use super::secrets::is_secret;
use super::yaml::Document;
use super::{hash, mounts, private, rules, text};
use crate::domain::{
    Adapter, Error, Format, Inferred, MetricChoice, Result, Solution, SolutionKind, Task, TaskBudgets, TaskKeys,
};

const DEFAULT_SUFFIX: &str = ".py";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// A task of any format, converted to the keys of `task.yaml` but not yet checked.
pub struct Draft {
    pub manifest: Manifest,
    pub folder: Folder,
    pub source: PathBuf,
    /// The file that an error points to.
    pub document: Document,
    /// Keys of `task.yaml`, each with that file's name for it.
    pub aliases: &'static [(&'static str, &'static str)],
}

pub fn load(path: &Path, overrides: &Overrides) -> Result<Task> {
    let root = folder::root_of(path)?;
    let source = root.join(path.file_name().unwrap_or_default());
    let document = Document::read(path)?;
    let mut manifest: Manifest = document.parse_by_schema()?;
    manifest.solution = overrides.selection.program.clone().or(manifest.solution);
    if let Some(evaluator) = &overrides.selection.evaluator {
        let scorer = manifest.scorer.get_or_insert_default();
        scorer.python = Some(evaluator.clone());
        scorer.command = None;
    }
    let folder =
        repository::list_folder(&root, &source, &merge::manifests(overrides.manifest.clone(), manifest.clone()))?;
    build(Draft { manifest, folder, source, document, aliases: &[] }, overrides)
}

/// Applies the user's overrides to a task that is already loaded.
pub fn apply_overrides(task: &mut Task, overrides: &Overrides) -> Result<()> {
    if overrides.names().is_empty() {
        return Ok(());
    }
    let folder = Folder::list(&folder::root_of(&task.source)?, &task.source)?;
    let document = Document::of_value(&text::show_path(&task.source), &serde_json::Value::Null);
    Loader { document, folder, aliases: &[], overrides }.apply_overrides(task)
}

/// Checks a draft with the user's overrides, and returns the task. The caller still has to set its `format`, `keys` and
/// `hash`.
pub fn build(Draft { manifest, folder, source, document, aliases }: Draft, overrides: &Overrides) -> Result<Task> {
    let mut manifest = merge::manifests(overrides.manifest.clone(), manifest);
    let loader = Loader { document, folder, aliases, overrides };
    let root = loader.folder.root();
    let mut scorer_keys = manifest.scorer.take().unwrap_or_default();
    if overrides.may_lack_private {
        private::drop_absent(&mut scorer_keys, &loader.folder);
    }
    let name = loader.optional("name", manifest.name.as_deref(), rules::label);
    let (description, solution) = (loader.description(&manifest), loader.solution(&manifest, &source));
    let scorer = loader.scorer(&scorer_keys);
    let environment = loader.environment(manifest.environment.take().unwrap_or_default(), &scorer_keys);
    let budgets = loader.budgets(&manifest.agent.take().unwrap_or_default());
    let workflow = loader.workflow(&manifest, scorer.as_ref().map_or(DEFAULT_TIMEOUT, |scorer| scorer.timeout));
    // These parts do not depend on each other, so the faults of all are reported at once.
    let faults = [
        fault(&name),
        fault(&description),
        fault(&solution),
        fault(&scorer),
        fault(&environment),
        fault(&budgets),
        fault(&workflow),
    ];
    faults.into_iter().flatten().reduce(Error::and).map_or(Ok(()), Err)?;
    let (scorer, environment) = (scorer?, environment?);
    let private = loader.private(&manifest, &scorer_keys, &scorer.program, &environment.mounts)?;
    let files = hash::files(&loader.folder, &private, &loader.hidden(&manifest, &scorer_keys)?)?;
    loader.at("environment.mounts", mounts::check(&environment.mounts, &files))?;
    let solution = solution?;
    solution.repository.as_ref().map_or(Ok(()), |repository| loader.check_held_back(repository, &files))?;
    loader.check_bench(&scorer_keys, &solution)?;
    Ok(Task {
        name: name?
            .unwrap_or_else(|| root.file_name().map_or("task".to_owned(), |name| text::show_path(name.as_ref()))),
        description: description?,
        reference_score: manifest.reference_score,
        failure_score: manifest.failure_score.unwrap_or(scorer.direction.default_failure_score()),
        environment,
        budgets: budgets?,
        workflow: workflow?,
        solution,
        files,
        downloads: Vec::new(),
        scorer,
        inferred: Inferred::default(),
        format: Format::Native,
        source,
        keys: TaskKeys::new(),
        hash: String::new(),
    })
}

/// Has `adapter` call the scorer of `task`, unless the user has named another scorer.
pub fn adapt(task: &mut Task, adapter: Adapter, overrides: &Overrides) {
    if !["scorer.python", "scorer.command", "scorer.bench"].iter().any(|key| overrides.has(key)) {
        task.scorer.adapter = Some(adapter);
        task.scorer.metric_choice = MetricChoice::Fixed;
    }
}

fn fault<T>(part: &Result<T>) -> Option<Error> {
    part.as_ref().err().cloned()
}

/// Returns the JSON Schema of `task.yaml`, in the draft that most editors read.
pub fn schema() -> schemars::Schema {
    let mut schema = schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Manifest>();
    schema.insert("title".into(), "task.yaml".into());
    schema
}

/// Turns a manifest's keys into the parts of a task, and points each error to the key that caused it.
struct Loader<'a> {
    document: Document,
    folder: Folder,
    aliases: &'static [(&'static str, &'static str)],
    overrides: &'a Overrides,
}

impl Loader<'_> {
    /// Prefixes `error` with the place where `key` was set: the overrides, or a line of the task's file.
    fn blame(&self, key: &str, error: Error) -> Error {
        if self.overrides.has(key) {
            return self.overrides.blame(key, error);
        }
        let alias = self.aliases.iter().find_map(|(ours, theirs)| Some(format!("{theirs}{}", key.strip_prefix(ours)?)));
        self.document.blame(alias.as_deref().unwrap_or(key), error)
    }

    fn fault(&self, key: &str, cause: &str, help: &str) -> Error {
        self.blame(key, Error::usage(cause).with_mend(help))
    }

    /// Blames the error of `result`, if any, on `key`.
    fn at<T>(&self, key: &str, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.blame(key, error))
    }

    /// Reads the value of `key` with `read`, if it has one.
    fn optional<V, T>(&self, key: &str, value: Option<V>, read: impl FnOnce(V) -> Result<T>) -> Result<Option<T>> {
        self.at(key, value.map(read).transpose())
    }

    /// Reads each entry of the list at `key` with `read`.
    fn each<T>(&self, key: &str, list: Option<&OneOrMany>, read: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        let entries = list.map(OneOrMany::as_slice).unwrap_or_default().iter().enumerate();
        entries.map(|(index, entry)| self.at(&format!("{key}.{index}"), read(entry))).collect()
    }

    fn description(&self, manifest: &Manifest) -> Result<String> {
        let help = "say what the agent is to do, in `description` or in a `description_file`";
        let (key, description) = match (&manifest.description, &manifest.description_file) {
            (Some(description), None) => ("description", Ok(description.clone())),
            (None, Some(file)) => {
                ("description_file", self.folder.file(file).and_then(|(_, listed)| text::read(&listed.host_path)))
            }
            (None, None) => return Err(self.fault("description", "the task has none", help)),
            (Some(_), Some(_)) => return Err(self.fault("description_file", "`description` is given too", "keep one")),
        };
        match self.at(key, description)?.trim() {
            "" => Err(self.fault(key, "it is blank", help)),
            description => Ok(description.to_owned()),
        }
    }

    fn solution(&self, manifest: &Manifest, source: &Path) -> Result<Solution> {
        match (&manifest.repository, &manifest.revision) {
            (Some(path), _) => return self.repository_solution(manifest, path, source),
            (None, Some(_)) => return Err(self.fault("revision", "the task has no `repository`", "remove this key")),
            (None, None) => {}
        }
        if manifest.solution.as_deref().is_some_and(|path| path.trim_end_matches('/') == ".") {
            let help = "write `repository: .` for a git repository, or move the seed into a folder of its own";
            return Err(self.fault("solution", "the seed cannot be the task's whole folder", help));
        }
        let solution = self.plain_solution(manifest)?;
        let Some(seed) = solution.seed.as_ref().filter(|_| solution.shape == SolutionKind::Folder) else {
            let refusal = || self.fault("protected", "only a folder or a repository has paths", "remove this key");
            return manifest.protected.as_ref().map_or(Ok(solution), |_| Err(refusal()));
        };
        let names = seed.files().iter().filter(|file| !is_secret(&file.name)).map(|file| (&*file.name, None)).collect();
        Ok(Solution { protection: self.protection(manifest, &names)?, ..solution })
    }

    fn plain_solution(&self, manifest: &Manifest) -> Result<Solution> {
        let suffix = self.optional("solution_suffix", manifest.solution_suffix.as_deref(), rules::suffix)?;
        let Some(name) = self.optional("solution", manifest.solution.as_deref(), folder::name_of)? else {
            let suffix = suffix.unwrap_or_else(|| DEFAULT_SUFFIX.to_owned());
            return Ok(Solution::unseeded(SolutionKind::File { suffix }));
        };
        let seed = self.at("solution", self.folder.version(&name))?;
        let shape = if self.folder.files().contains_key(&name) {
            let extension = Path::new(&name).extension().unwrap_or_default().to_string_lossy();
            SolutionKind::File { suffix: self.at("solution", rules::suffix(&extension))? }
        } else {
            SolutionKind::Folder
        };
        if suffix.is_some_and(|suffix| shape != SolutionKind::File { suffix }) {
            return Err(self.fault("solution_suffix", "the seed in `solution` decides the suffix", "remove this key"));
        }
        Ok(Solution { seed: Some(seed), seed_name: Some(name), ..Solution::unseeded(shape) })
    }

    fn budgets(&self, keys: &AgentKeys) -> Result<TaskBudgets> {
        if let (Some(turns), Some(max_turns)) = (keys.turns, keys.max_turns)
            && max_turns < turns
        {
            let cause = format!("{max_turns} is below `turns`, which tells the agent that it has {turns}");
            return Err(self.fault("agent.max_turns", &cause, "raise it, or lower `turns`"));
        }
        Ok(TaskBudgets {
            turns: self.optional("agent.turns", keys.turns, rules::turns)?,
            max_turns: self.optional("agent.max_turns", keys.max_turns, rules::turns)?,
            timeout: self.optional("agent.timeout", keys.timeout.as_deref(), rules::duration)?,
            max_evaluations: keys.max_evaluations,
        })
    }
}

/// Turns another tool's problem statement into a description. The statement may be empty, or call the solution by the
/// seed's name.
pub fn description_from(seed: &str, statement: &str) -> String {
    let stem = Path::new(seed).file_stem().unwrap_or_default().to_string_lossy();
    match statement.trim() {
        "" => "Improve the solution, so that the task's evaluator scores it higher.".to_owned(),
        text if stem.contains('_') && text.contains(&*stem) => format!("{text}\n\nHere, `{stem}` means your solution."),
        text => text.to_owned(),
    }
}
