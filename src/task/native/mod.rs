//! The loader for `task.yaml`.

pub mod manifest;
mod overlay;
mod workflow;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::manifest::{AgentKeys, CascadeKey, EnvKey, EnvironmentKeys, HiddenKey, Manifest, OneOrMany, ScorerKeys};
use super::folder::{self, Folder};
use super::keys::Laid;
use super::yaml::Document;
use super::{hash, mounts, private, rules, text};
use crate::domain::units::{parse_duration, parse_size};
use crate::domain::{
    Cascade, Context, Egress, Environment, Error, Format, Forwarded, ImageSource, IsolationChoice, MountedFrom,
    Network, Result, Scorer, ScorerProgram, Shape, Solution, Task, TaskBudgets, TaskKeys, TaskMount, inside,
};

const DEFAULT_SUFFIX: &str = ".py";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_METRIC: &str = "combined_score";
const DEFAULT_THRESHOLDS: [f64; 2] = [0.3, 0.6];
const DEFAULT_IMAGE: &str = "python:3.11-slim";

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
            return Ok(Solution { shape: Shape::File { suffix }, seed: None });
        };
        let seed = self.at("solution", self.folder.version(&name))?;
        let shape = if self.folder.files().contains_key(&name) {
            let extension = Path::new(&name).extension().unwrap_or_default().to_string_lossy();
            Shape::File { suffix: self.at("solution", rules::suffix(&extension))? }
        } else {
            Shape::Folder
        };
        if suffix.is_some_and(|suffix| shape != Shape::File { suffix }) {
            return Err(self.fault("solution_suffix", "the seed in `solution` decides the suffix", "remove this key"));
        }
        Ok(Solution { shape, seed: Some(seed) })
    }

    fn scorer(&self, keys: &ScorerKeys) -> Result<Scorer> {
        let program = match (&keys.python, &keys.command) {
            (Some(file), None) => ScorerProgram::Python {
                file: self.at("scorer.python", self.folder.file(file))?.0,
                cascade: self.at("scorer.cascade", cascade(keys.cascade.as_ref()))?,
            },
            (None, Some(_)) if !matches!(keys.cascade, None | Some(CascadeKey::Switch(false))) => {
                return Err(self.fault("scorer.cascade", "only a `python` scorer has stages", "remove this key"));
            }
            (None, Some(command)) => ScorerProgram::Command { argv: self.at("scorer.command", self.argv(command))? },
            (Some(_), Some(_)) => return Err(self.fault("scorer.command", "`python` is given too", "keep one")),
            (None, None) => {
                let mend = "put `python: evaluator.py` or `command: [./score.sh]` under `scorer:`";
                return Err(self.fault("scorer", "neither `python` nor `command` is given", mend));
            }
        };
        let metric = self.optional("scorer.metric", keys.metric.as_deref(), rules::label)?;
        Ok(Scorer {
            program,
            timeout: self.optional("scorer.timeout", keys.timeout.as_deref(), duration)?.unwrap_or(DEFAULT_TIMEOUT),
            metric: metric.unwrap_or_else(|| DEFAULT_METRIC.to_owned()),
            timed: keys.timed.unwrap_or(false),
            shared: keys.isolation == Some(IsolationChoice::Shared),
            mean: None,
            is_benchmark: false,
        })
    }

    fn argv(&self, command: &OneOrMany) -> Result<Vec<String>> {
        let argv = match command {
            OneOrMany::One(line) => rules::words(line)?,
            OneOrMany::Many(words) => words.clone(),
        };
        let Some(program) = argv.first().filter(|program| !program.is_empty()) else {
            return Err(Error::usage("the command is empty").with_mend("name a program, like [./score.sh]"));
        };
        if argv.iter().any(|word| word.contains('\0')) {
            return Err(Error::usage("a command cannot hold a NUL character"));
        }
        if !program.contains('/') && self.folder.files().contains_key(program) {
            return Err(Error::usage(format!("`{program}` would be looked for in the image's PATH"))
                .with_mend(format!("write ./{program}")));
        }
        // Any other absolute path is the image's own.
        if program.contains('/') && !from_eval(program).starts_with('/') {
            let (name, listed) = self.folder.file(from_eval(program))?;
            check_script(&name, &listed.host_path)?;
            if !listed.executable {
                return Err(Error::usage(format!("`{name}` is not executable"))
                    .with_mend(format!("run `chmod +x {name}`, or name its interpreter first, like [sh, {name}]")));
            }
        }
        Ok(argv)
    }

    fn private(
        &self,
        manifest: &Manifest,
        keys: &ScorerKeys,
        program: &ScorerProgram,
        mounts: &[TaskMount],
    ) -> Result<BTreeSet<&Path>> {
        let scorer = match program {
            ScorerProgram::Python { file, .. } => Some(file.clone()),
            ScorerProgram::Harbor(_) => None,
            // The program itself, or the script that follows an interpreter.
            ScorerProgram::Command { argv } => {
                argv.iter().take(2).find_map(|word| self.folder.file(from_eval(word)).ok()).map(|(name, _)| name)
            }
        };
        let roles = [
            ("the evaluator", &scorer),
            ("the seed", &manifest.solution),
            ("the description", &manifest.description_file),
        ];
        let needed: Vec<_> =
            roles.into_iter().filter_map(|(role, path)| Some((role, folder::name_of(path.as_ref()?).ok()?))).collect();
        let read = |entry: &str| private::files_of(entry, &self.folder, &needed);
        let mut sets = self.each("scorer.private", keys.private.as_ref(), read)?;
        for mount in mounts.iter().filter(|mount| mount.scorer_only) {
            if let MountedFrom::Task(name) = &mount.source {
                sets.push(self.at("scorer.mounts", read(name))?);
            }
        }
        Ok(sets.into_iter().flatten().collect())
    }

    fn hidden(&self, manifest: &Manifest, keys: &ScorerKeys) -> Result<BTreeSet<&Path>> {
        let read = |entry: &str| private::files_of(entry, &self.folder, &[]);
        match &keys.hidden {
            None | Some(HiddenKey::Switch(false)) => Ok(BTreeSet::new()),
            Some(HiddenKey::Named(names)) => {
                Ok(self.each("scorer.hidden", Some(names), read)?.into_iter().flatten().collect())
            }
            Some(HiddenKey::Switch(true)) => {
                let seed = self.optional("solution", manifest.solution.as_deref(), read)?.unwrap_or_default();
                Ok(&self.at("scorer.hidden", read("**"))? - &seed)
            }
        }
    }

    fn mounts(&self, key: &str, list: Option<&OneOrMany>, scorer_only: bool) -> Result<Vec<TaskMount>> {
        self.each(key, list, |line| mounts::resolve(mounts::split(line)?, scorer_only, &self.folder))
    }

    fn environment(&self, keys: EnvironmentKeys, scorer: &ScorerKeys) -> Result<Environment> {
        let image = match (keys.image.as_deref(), &keys.dockerfile) {
            (image, None) => {
                ImageSource::Named(self.at("environment.image", rules::image(image.unwrap_or(DEFAULT_IMAGE)))?)
            }
            (None, Some(file)) => {
                let (name, listed) = self.at("environment.dockerfile", self.folder.file(file))?;
                let root = self.folder.root();
                let context = folder::parents(&name).last().map_or_else(|| root.to_owned(), |parent| root.join(parent));
                ImageSource::Dockerfile { file: listed.host_path.clone(), context, name }
            }
            (Some(_), Some(_)) => {
                let mend = "keep one; a Dockerfile names its base in its FROM line";
                return Err(self.fault("environment.dockerfile", "`image` is given too", mend));
            }
        };
        let (mut env, mut forwarded) = (BTreeMap::new(), Vec::new());
        for (name, value) in keys.env.map(EnvKey::into_map).unwrap_or_default() {
            self.at(&format!("environment.env.{name}"), rules::variable(&name, value.as_deref().unwrap_or_default()))?;
            match value {
                Some(value) => drop(env.insert(name, value)),
                None => forwarded.push(Forwarded { from: name.clone(), name, default: None, scorer_only: false }),
            }
        }
        Ok(Environment {
            image,
            pip: self.each("environment.pip", keys.pip.as_ref(), rules::package)?,
            apt: self.each("environment.apt", keys.apt.as_ref(), rules::package)?,
            env,
            memory: self.optional("environment.memory", keys.memory.as_deref(), rules::memory)?,
            cpus: self.optional("environment.cpus", keys.cpus, rules::cpus)?,
            disk: self.optional("environment.disk", keys.disk, |text| parse_size(&text).map_err(Error::usage))?,
            forwarded,
            scorer_env: BTreeMap::new(),
            gpus: self.optional("environment.gpus", keys.gpus, |text| text.parse().map_err(Error::usage))?,
            docker_access: keys.docker_access.unwrap_or(false),
            cache: self.optional("environment.cache", keys.cache.as_deref(), rules::cache_name)?,
            local: keys.local.unwrap_or(false),
            egress: Egress {
                open: keys.network == Some(Network::Bridge),
                hosts: self.each("environment.allow_hosts", keys.allow_hosts.as_ref(), |host| {
                    host.parse().map_err(Error::usage)
                })?,
            },
            mounts: [
                self.mounts("environment.mounts", keys.mounts.as_ref(), false)?,
                self.mounts("scorer.mounts", scorer.mounts.as_ref(), true)?,
            ]
            .concat(),
        })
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
            timeout: self.optional("agent.timeout", keys.timeout.as_deref(), duration)?,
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

fn duration(text: &str) -> Result<Duration> {
    parse_duration(text).map_err(Error::usage)
}

fn cascade(key: Option<&CascadeKey>) -> Result<Option<Cascade>> {
    match key {
        None | Some(CascadeKey::Switch(true)) => {
            Ok(Some(Cascade { thresholds: DEFAULT_THRESHOLDS.to_vec(), ..Cascade::default() }))
        }
        Some(CascadeKey::Switch(false)) => Ok(None),
        Some(CascadeKey::Thresholds(thresholds)) if thresholds.is_empty() => {
            Err(Error::usage("the list is empty").with_mend("write true, false, or thresholds like [0.3, 0.6]"))
        }
        Some(CascadeKey::Thresholds(thresholds)) => {
            Ok(Some(Cascade { thresholds: thresholds.clone(), ..Cascade::default() }))
        }
    }
}

/// `/eval/score.sh` as `score.sh`; any other word as it is.
fn from_eval(word: &str) -> &str {
    word.strip_prefix(inside::EVAL).and_then(|rest| rest.strip_prefix('/')).unwrap_or(word)
}
