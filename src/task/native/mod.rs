//! The loader for `task.yaml`.

mod environment;
pub mod manifest;
mod overlay;
mod scorer;
mod workflow;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) use self::environment::DEFAULT_IMAGE;
use self::manifest::{AgentKeys, Manifest, OneOrMany};
use super::folder::{self, Folder};
use super::keys::Laid;
use super::yaml::Document;
use super::{hash, mounts, rules, text};
use crate::domain::{Context, Error, Format, Result, Solution, SolutionKind, Task, TaskBudgets, TaskKeys};

const DEFAULT_SUFFIX: &str = ".py";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// A task in the keys of `task.yaml`, whatever it was written in.
pub struct Draft {
    pub manifest: Manifest,
    pub folder: Folder,
    pub source: PathBuf,
    /// The file that a fault is blamed on.
    pub document: Document,
    /// Keys of `task.yaml`, each with what that file calls it.
    pub aliases: &'static [(&'static str, &'static str)],
}

pub fn load(path: &Path, laid: &Laid) -> Result<Task> {
    let root = folder::root_of(path)?;
    let source = root.join(path.file_name().unwrap_or_default());
    let document = Document::read(path)?;
    let mut manifest: Manifest = document.parse_by_schema()?;
    manifest.solution = laid.pointers.program.clone().or(manifest.solution);
    if let Some(evaluator) = &laid.pointers.evaluator {
        let scorer = manifest.scorer.get_or_insert_default();
        (scorer.python, scorer.command) = (Some(evaluator.clone()), None);
    }
    build(Draft { manifest, folder: Folder::list(&root, &source)?, source, document, aliases: &[] }, laid)
}

/// Lays the user's keys over a task that is already built.
pub fn amend(task: &mut Task, laid: &Laid) -> Result<()> {
    if laid.names().is_empty() {
        return Ok(());
    }
    let folder = Folder::list(&folder::root_of(&task.source)?, &task.source)?;
    let document = Document::of_value(&text::shown(&task.source), &serde_json::Value::Null);
    Loader { document, folder, aliases: &[], laid }.amend(task)
}

/// The task, with its `format`, `keys` and `hash` still to be set.
pub fn build(Draft { manifest, folder, source, document, aliases }: Draft, laid: &Laid) -> Result<Task> {
    let mut manifest = overlay::merge(laid.manifest.clone(), manifest);
    let loader = Loader { document, folder, aliases, laid };
    let root = loader.folder.root();
    let scorer_keys = manifest.scorer.take().unwrap_or_default();
    let name = loader.optional("name", manifest.name.as_deref(), rules::label);
    let (description, solution) = (loader.description(&manifest), loader.solution(&manifest));
    let scorer = loader.scorer(&scorer_keys);
    let environment = loader.environment(manifest.environment.take().unwrap_or_default(), &scorer_keys);
    let budgets = loader.budgets(&manifest.agent.take().unwrap_or_default());
    let workflow = loader.workflow(&manifest, scorer.as_ref().map_or(DEFAULT_TIMEOUT, |scorer| scorer.timeout));
    // These parts do not depend on each other, so the faults of all can be told at once.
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
    Ok(Task {
        name: name?.unwrap_or_else(|| root.file_name().map_or("task".to_owned(), |name| text::shown(name.as_ref()))),
        description: description?,
        reference_score: manifest.reference_score,
        failure_score: manifest.failure_score.unwrap_or(0.0),
        environment,
        budgets: budgets?,
        workflow: workflow?,
        solution: solution?,
        files,
        downloads: Vec::new(),
        scorer,
        format: Format::Native,
        source,
        keys: TaskKeys::new(),
        hash: String::new(),
    })
}

fn fault<T>(part: &Result<T>) -> Option<Error> {
    part.as_ref().err().cloned()
}

/// The JSON Schema of `task.yaml`, in the draft that most editors read.
pub fn schema() -> schemars::Schema {
    let mut schema = schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Manifest>();
    schema.insert("title".into(), "task.yaml".into());
    schema
}

struct Loader<'a> {
    document: Document,
    folder: Folder,
    aliases: &'static [(&'static str, &'static str)],
    laid: &'a Laid,
}

impl Loader<'_> {
    fn blame(&self, key: &str, error: Error) -> Error {
        if self.laid.has(key) {
            return self.laid.blame(key, error);
        }
        let alias = self.aliases.iter().find_map(|(ours, theirs)| Some(format!("{theirs}{}", key.strip_prefix(ours)?)));
        self.document.blame(alias.as_deref().unwrap_or(key), error)
    }

    fn fault(&self, key: &str, cause: &str, mend: &str) -> Error {
        self.blame(key, Error::usage(cause).with_mend(mend))
    }

    fn at<T>(&self, key: &str, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.blame(key, error))
    }

    fn optional<V, T>(&self, key: &str, value: Option<V>, read: impl FnOnce(V) -> Result<T>) -> Result<Option<T>> {
        self.at(key, value.map(read).transpose())
    }

    fn each<T>(&self, key: &str, list: Option<&OneOrMany>, read: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        let entries = list.map(OneOrMany::as_slice).unwrap_or_default().iter().enumerate();
        entries.map(|(index, entry)| self.at(&format!("{key}.{index}"), read(entry))).collect()
    }

    fn description(&self, manifest: &Manifest) -> Result<String> {
        let mend = "say what the agent is to do, in `description` or in a `description_file`";
        let (key, description) = match (&manifest.description, &manifest.description_file) {
            (Some(description), None) => ("description", Ok(description.clone())),
            (None, Some(file)) => {
                ("description_file", self.folder.file(file).and_then(|(_, listed)| text::read(&listed.host_path)))
            }
            (None, None) => return Err(self.fault("description", "the task has none", mend)),
            (Some(_), Some(_)) => return Err(self.fault("description_file", "`description` is given too", "keep one")),
        };
        match self.at(key, description)?.trim() {
            "" => Err(self.fault(key, "it is blank", mend)),
            description => Ok(description.to_owned()),
        }
    }

    fn solution(&self, manifest: &Manifest) -> Result<Solution> {
        let suffix = self.optional("solution_suffix", manifest.solution_suffix.as_deref(), rules::suffix)?;
        let Some(name) = self.optional("solution", manifest.solution.as_deref(), folder::name_of)? else {
            let suffix = suffix.unwrap_or_else(|| DEFAULT_SUFFIX.to_owned());
            return Ok(Solution { shape: SolutionKind::File { suffix }, seed: None });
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
        Ok(Solution { shape, seed: Some(seed) })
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

/// Linux would report such a script as missing, or as no program.
pub fn check_script(name: &str, path: &Path) -> Result<()> {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    read.or_usage(|| format!("cannot read {}", text::shown(path)))?;
    let why = match start.split(|byte| *byte == b'\n').next().unwrap_or_default() {
        [b'#', b'!', .., b'\r'] => "has Windows line ends",
        [0xef, 0xbb, 0xbf, ..] => "starts with a byte order mark",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "is UTF-16",
        _ => return Ok(()),
    };
    Err(Error::usage(format!("`{name}` {why}, so Linux cannot run it")).with_mend("save it as plain UTF-8 with LF"))
}

/// Another tool's statement, which may be missing, or speak of the solution by the seed's name.
pub fn brief_about(seed: &str, statement: &str) -> String {
    let stem = Path::new(seed).file_stem().unwrap_or_default().to_string_lossy();
    match statement.trim() {
        "" => "Improve the solution, so that the task's evaluator scores it higher.".to_owned(),
        text if stem.contains('_') && text.contains(&*stem) => format!("{text}\n\nHere, `{stem}` means your solution."),
        text => text.to_owned(),
    }
}
