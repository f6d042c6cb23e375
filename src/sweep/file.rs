//! Reads `sweep.yaml`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{Glob, GlobSet, GlobSetBuilder};
use serde_json::{Value, json};

use super::keys::{self, Keys};
use crate::config::Options;
use crate::domain::{Context, Error, References, Result, Task, text};
use crate::task::{self, Document, rules};

pub(super) const MAX_REPEATS: u64 = 10_000;
const OWN_KEYS: [&str; 4] = ["tasks", "agents", "repeats", "references"];
/// How many of the faulty tasks' errors are shown. The rest are only counted.
const MAX_SHOWN_ERRORS: usize = 20;

/// The contents of a `sweep.yaml`, with its tasks loaded.
pub struct SweepFile {
    pub tasks: Vec<Arc<Task>>,
    /// Each agent's name and options.
    pub agents: Vec<(String, Options)>,
    pub repeats: u32,
    pub references: References,
}

impl SweepFile {
    /// Whether the file at `path` is a sweep's and not a task's, judging by its keys.
    pub fn is_at(path: &Path) -> bool {
        let keys = path.is_file().then(|| Document::read(path).and_then(|document| document.parse::<Keys>()));
        keys.is_some_and(|keys| keys.is_ok_and(|keys| keys.contains_key("tasks") && keys.contains_key("agents")))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let reader = Reader::open(path)?;
        let mut keys: Keys = reader.document.parse()?;
        let [tasks, agents, repeats, references] = OWN_KEYS.map(|key| keys.remove(key));
        let repeats = repeats
            .map_or(Some(1), |repeats| repeats.as_u64().or_else(|| repeats.as_str()?.parse().ok()))
            .filter(|n| (1..=MAX_REPEATS).contains(n));
        let repeats = repeats.ok_or_else(|| reader.fault("repeats", format!("this must be 1 to {MAX_REPEATS}")))?;
        // The top-level keys are parsed alone first, so that a wrong one is not blamed on an agent's entry.
        let peers_max_turns = reader.options::<Options>("", &keys, &OWN_KEYS)?.max_turns;
        let agents = reader.list("agents", agents)?.into_iter().map(|(at, entry)| reader.agent(&at, entry, &keys));
        let agents = agents.map(|agent| agent.map(|(name, options)| (name, Options { peers_max_turns, ..options })));
        let (agents, tasks) = (agents.collect::<Result<_>>()?, reader.tasks("tasks", tasks)?);
        let references = match references {
            None | Some(Value::Null) => References::default(),
            Some(Value::String(file)) => task::references::read(&path.with_file_name("").join(file))?,
            Some(_) => return Err(reader.fault("references", "this must be the path of a file of reference scores")),
        };
        references.check_tasks(&tasks.iter().map(|task| task.name.as_str()).collect::<Vec<_>>())?;
        Ok(Self { agents, tasks, repeats: repeats as u32, references })
    }
}

/// Reads the parts of a sweep's or a tuning's file. Each `at` is a key path, such as `agents.0`, for error messages.
pub struct Reader {
    pub document: Document,
    /// The folder from which the file's relative paths start.
    pub folder: PathBuf,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path).or_usage(|| format!("cannot find {}", path.display()))?;
        Ok(Self { document: Document::read(path)?, folder: absolute.parent().unwrap_or(&absolute).to_owned() })
    }

    /// Makes an error that names the line of the key `at`.
    pub fn fault(&self, at: &str, cause: impl Into<String>) -> Error {
        self.document.blame(at, Error::usage(cause))
    }

    /// Returns a list's items, each with its key path. A single item stands for a list of one.
    fn list(&self, at: &str, value: Option<Value>) -> Result<Vec<(String, Value)>> {
        let items = match value {
            Some(Value::Array(items)) => items,
            None | Some(Value::Null) => Vec::new(),
            Some(one) => return Ok(vec![(at.to_owned(), one)]),
        };
        if items.is_empty() {
            return Err(self.fault(at, "there are none").with_mend(format!("list at least one under `{at}:`")));
        }
        Ok(items.into_iter().enumerate().map(|(index, item)| (format!("{at}.{index}"), item)).collect())
    }

    /// Parses `keys` as the flags of `T`. `others` are the keys that the caller has taken out.
    pub fn options<T: clap::Args>(&self, at: &str, keys: &Keys, others: &[&str]) -> Result<T> {
        let blame = |(key, error): (String, Error)| self.document.blame(format!("{at}.{key}").trim_matches('.'), error);
        keys::options(keys, &self.folder, others).map_err(blame)
    }

    /// Reads an agent's entry, which overrides the `common` keys. Its name defaults to its CLI, model and effort.
    fn agent(&self, at: &str, entry: Value, common: &Keys) -> Result<(String, Options)> {
        let Value::Object(mut own) = entry else {
            return Err(self.fault(at, "this must be a map").with_mend("write it like {name: sonnet, model: sonnet}"));
        };
        let name = own.remove("name").map(|name| name.as_str().map_or_else(|| name.to_string(), str::to_owned));
        let options: Options = self.options(at, &keys::merged(common, &own), &["name"])?;
        let parts = [&options.agent.name, &options.model, &options.effort];
        let name = name.unwrap_or_else(|| parts.into_iter().flatten().cloned().collect::<Vec<_>>().join("-"));
        if name.is_empty() {
            return Err(self.fault(at, "this entry has no name").with_mend("add `name:`"));
        }
        Ok((rules::label(&name).map_err(|error| self.document.blame(&format!("{at}.name"), error))?, options))
    }

    /// Loads every task of a list, and reports all faulty ones in one error.
    pub fn tasks(&self, at: &str, entries: Option<Value>) -> Result<Vec<Arc<Task>>> {
        let (mut tasks, mut faults) = (Vec::new(), Vec::new());
        for (at, entry) in self.list(at, entries)? {
            let mut keys = match entry {
                Value::Object(keys) => keys,
                path => Keys::from_iter([("path".into(), path)]),
            };
            let Some(Value::String(pattern)) = keys.remove("path") else {
                return Err(self.fault(&at, "this must be a path, or a map with a `path`"));
            };
            let excluded = self.globs(&format!("{at}.exclude"), keys.remove("exclude"))?;
            for path in self.paths(&at, &pattern, &excluded)? {
                match task::load_with(&path, &keys) {
                    Ok(task) => tasks.push(Arc::new(task)),
                    Err(error) => faults.push(error),
                }
            }
        }
        match &faults[..] {
            [] => Ok(tasks),
            [only] => Err(only.clone()),
            _ => {
                let shown: String = faults.iter().take(MAX_SHOWN_ERRORS).map(|fault| format!("\n{fault}")).collect();
                Err(Error::usage(format!("{} tasks are faulty:{shown}", faults.len()))
                    .with_mend("fix them, or leave them out with `exclude`; `sandbox check` lists them all"))
            }
        }
    }

    fn globs(&self, at: &str, patterns: Option<Value>) -> Result<GlobSet> {
        let mut set = GlobSetBuilder::new();
        let patterns = patterns.filter(|patterns| !patterns.is_null() && *patterns != json!([]));
        for (at, pattern) in patterns.map_or(Ok(Vec::new()), |patterns| self.list(at, Some(patterns)))? {
            let pattern = pattern.as_str().ok_or_else(|| self.fault(&at, "this must be a glob, like \"*_slow\""))?;
            set.add(Glob::new(pattern).map_err(|error| self.fault(&at, error.to_string()))?);
        }
        set.build().map_err(|error| self.fault(at, error.to_string()))
    }

    /// Returns the path that `pattern` names, or else the tasks that it matches as a glob.
    fn paths(&self, at: &str, pattern: &str, excluded: &GlobSet) -> Result<Vec<PathBuf>> {
        let literal = self.folder.join(pattern);
        if literal.exists() {
            return Ok(vec![literal]);
        }
        let escaped = PathBuf::from(glob::Pattern::escape(&self.folder.to_string_lossy())).join(pattern);
        let matches = glob::glob(&escaped.to_string_lossy()).map_err(|error| self.fault(at, error.msg))?;
        // A task is excluded by its name, by the name of a folder above it, or by its whole path.
        let is_excluded = |path: &Path| {
            let within = path.strip_prefix(&self.folder).unwrap_or(path);
            excluded.is_match(within) || within.iter().any(|part| excluded.is_match(part))
        };
        let paths: Vec<_> = matches.flatten().filter(|path| task::is_task(path) && !is_excluded(path)).collect();
        if paths.is_empty() {
            return Err(self
                .fault(at, format!("`{}` matches no task", text::one_line(pattern, 200)))
                .with_mend(format!("paths start from {}", self.folder.display())));
        }
        Ok(paths)
    }
}
