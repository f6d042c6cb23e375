//! The loader for OpenEvolve's and SkyDiscover's folders: a program, an evaluator and a config, found by their
//! conventional names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::detect::{self, DEFAULT_CONFIGS, EVALUATOR};
use super::folder::{Folder, name_of};
use super::manifest::{CascadeKey, EnvironmentKeys, Manifest, OneOrMany, ScorerKeys};
use super::native::{self, Draft};
use super::overrides::Overrides;
use super::python::{self, Sources, folder_prefix};
use super::stages::{self, StageRules};
use super::yaml::Document;
use super::{rules, script, text};
use crate::domain::{Error, Format, Mean, MetricChoice, Result, Scorer, SolutionKind, Task};

/// Keys of `task.yaml`, each with the config's name for it, which an error uses.
const ALIASES: [(&str, &str); 3] = [
    ("description", "prompt.system_message"),
    ("scorer.timeout", "evaluator.timeout"),
    ("scorer.cascade", "evaluator.cascade_thresholds"),
];
/// The prefixes of the files that earlier searches leave behind, and of the reports on them.
const RESULT_PREFIXES: [&str; 5] = ["best_program", "evolved_program", "openevolve_output", "outputs/", "README"];
/// The script that runs `evaluate.sh`. Some evaluators write to their working directory, so they get a writable mirror
/// of the image's.
const RUN_SCRIPT: &str = r#"work=$(mktemp -d) && cp -rs /benchmark/. "$work" && chmod u+w "$work" && cd "$work" || exit
[ "$SANDBOX_CONFIRMING" = 1 ] && mode=test || mode=train
exec /benchmark/evaluate.sh "$1" $mode"#;

#[derive(Default, Deserialize)]
struct Config {
    prompt: Option<Prompt>,
    evaluator: Option<Evaluator>,
    database: Option<Database>,
    file_suffix: Option<String>,
    language: Option<String>,
    benchmark: Option<IgnoredAny>,
    // Only SkyDiscover has these.
    search: Option<IgnoredAny>,
    max_solution_length: Option<IgnoredAny>,
    diff_based_generation: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Prompt {
    system_message: Option<String>,
    template_dir: Option<String>,
}

#[derive(Default, Deserialize)]
struct Evaluator {
    timeout: Option<String>,
    cascade_evaluation: Option<bool>,
    cascade_thresholds: Option<Vec<f64>>,
}

#[derive(Deserialize)]
struct Database {
    feature_dimensions: Option<OneOrMany>,
}

enum EvaluatorKind {
    /// A Python file with this name.
    Python(String),
    /// A `Dockerfile` and an `evaluate.sh`, whose names have this prefix.
    Container(String),
}

/// Loads the task in `root`, with the config at `config_path` if the user named one.
pub fn load(root: PathBuf, config_path: Option<&Path>, overrides: &Overrides) -> Result<Task> {
    let mut folder = Folder::list(&root, &root)?;
    let in_folder = |error: Error| error.about(text::show_path(&root));
    let file_name = config_path.and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
    let config_name =
        config_name(&folder, overrides.selection.config.as_ref().or(file_name.as_ref())).map_err(in_folder)?;
    let document = match &config_name {
        Some(name) => Document::read(&root.join(name))?.lenient(),
        None => Document::of_value(&text::show_path(&root), &serde_json::json!({})),
    };
    let mut config: Config = if document.is_blank() { Config::default() } else { document.parse()? };
    if config.language.as_deref() == Some("image") {
        return Err(document.blame("language", Error::usage("this task scores a picture that a model draws")));
    }
    let seed = seed(&folder, overrides, &config).map_err(in_folder)?;
    let kind = evaluator_kind(&folder, overrides).map_err(in_folder)?;
    let evaluator = if let EvaluatorKind::Python(file) = &kind { Some(&**file) } else { None };
    let sources = Sources::read(&folder, evaluator, Some(&seed));
    let has_own_keys = config.search.or(config.max_solution_length).or(config.diff_based_generation).is_some();
    let is_skydiscover = has_own_keys || evaluator.is_none() || sources.imports("skydiscover");
    let format =
        overrides.selection.format.unwrap_or(if is_skydiscover { Format::SkyDiscover } else { Format::OpenEvolve });

    let keys = config.evaluator.take().unwrap_or_default();
    let (limit, default): (_, &[f64]) =
        if format == Format::SkyDiscover { ("360", &[0.3, 0.6]) } else { ("300", &[0.5, 0.75, 0.9]) };
    let thresholds = keys.cascade_thresholds.filter(|list| !list.is_empty()).unwrap_or(default.to_vec());
    let most_stages = if format == Format::OpenEvolve && thresholds.len() > 1 { 3 } else { 2 };
    let (scorer, environment) = match &kind {
        EvaluatorKind::Python(file) => {
            let is_on = keys.cascade_evaluation.unwrap_or(true);
            let cascade = if is_on { CascadeKey::Thresholds(thresholds) } else { CascadeKey::Switch(false) };
            let scorer = ScorerKeys { python: Some(file.clone()), cascade: Some(cascade), ..ScorerKeys::default() };
            (scorer, python_environment(&folder, file, &sources, overrides)?)
        }
        EvaluatorKind::Container(prefix) => {
            let argv = OneOrMany::Many(["sh", "-c", RUN_SCRIPT, "sh"].map(str::to_owned).to_vec());
            (
                ScorerKeys { command: Some(argv), ..ScorerKeys::default() },
                container_environment(&folder, prefix, &sources)?,
            )
        }
    };
    let statement = statement(&folder, config.prompt.as_ref(), config_name.as_deref())?;
    let hidden = withhold(&mut folder, config_name.as_deref(), &seed, &sources);
    let manifest = Manifest {
        name: Some(name(&root, &seed)),
        description: Some(native::description_from(&seed, &statement)),
        solution: Some(seed),
        scorer: Some(ScorerKeys { timeout: keys.timeout.or(Some(limit.into())), ..scorer }),
        environment: Some(environment),
        ..Manifest::default()
    };
    let suffix = config.file_suffix.as_deref().filter(|suffix| *suffix != ".py").map(rules::suffix).transpose();
    let suffix = suffix.map_err(|error| document.blame("file_suffix", error))?;
    let source = file_name.map_or(root.clone(), |name| root.join(name));
    let mut task = native::build(Draft { manifest, folder, source, document, aliases: &ALIASES }, overrides)?;
    task.files.iter_mut().for_each(|file| file.hidden |= hidden.contains(&file.name));
    if let (Some(suffix), SolutionKind::File { .. }) = (suffix, &task.solution.shape) {
        task.solution.shape = SolutionKind::File { suffix };
    }
    task.scorer.is_benchmark =
        evaluator.is_none() && !overrides.has("scorer.command") && !overrides.has("scorer.python");
    if task.scorer.is_benchmark && task.scorer.metric != Scorer::MEAN {
        task.scorer.metric_choice = MetricChoice::Fixed;
    }
    let features = config.database.and_then(|keys| keys.feature_dimensions).filter(|_| format == Format::OpenEvolve);
    let mean =
        Mean { counts_switches: false, except: features.iter().flat_map(OneOrMany::as_slice).cloned().collect() };
    stages::apply(&mut task.scorer, StageRules { most_stages, margin: Duration::ZERO, mean }, &sources, overrides);
    Ok(Task { format, ..task })
}

/// Returns the task's name, which is that of the seed's folder. A bare number, as in `hexagon_packing/11`, keeps its
/// parent's name too.
fn name(root: &Path, seed: &str) -> String {
    let folder = root.join(folder_prefix(seed));
    let mut parts = folder.components().rev().map(|part| text::show_path(part.as_ref()));
    match (parts.next().unwrap_or_default(), parts.next()) {
        (last, Some(parent)) if last.bytes().all(|byte| byte.is_ascii_digit()) => format!("{parent}_{last}"),
        (last, _) => last,
    }
}

fn config_name(folder: &Folder, named: Option<&String>) -> Result<Option<String>> {
    match named.map(String::as_str).or(DEFAULT_CONFIGS.into_iter().find(|name| folder.files().contains_key(*name))) {
        Some(name) => Ok(Some(folder.file(name)?.0)),
        None => only_match(folder, detect::is_config, "--config"),
    }
}

/// Returns the one top-level file or folder whose name fits. If several fit, the error says to choose with `flag`.
fn only_match(folder: &Folder, fits: fn(&str) -> bool, flag: &str) -> Result<Option<String>> {
    let tops = folder.files().keys().filter_map(|name| name.split('/').next());
    let mut names: Vec<&str> = tops.filter(|name| fits(name)).collect();
    names.dedup();
    if names.len() > 1 {
        return Err(Error::usage(format!(
            "any of {} could be meant",
            crate::domain::text::one_line(&names.join(", "), 300)
        ))
        .with_mend(format!("name one with {flag}")));
    }
    Ok(names.pop().map(str::to_owned))
}

fn seed(folder: &Folder, overrides: &Overrides, config: &Config) -> Result<String> {
    if let Some(named) = &overrides.selection.program {
        return name_of(named);
    }
    only_match(folder, detect::is_seed, "--program")?.ok_or_else(|| {
        let why = if config.benchmark.is_some() { ", because its `benchmark` writes one as it runs" } else { "" };
        Error::usage(format!("there is no initial_program{why}")).with_mend("name the seed with --program")
    })
}

fn evaluator_kind(folder: &Folder, overrides: &Overrides) -> Result<EvaluatorKind> {
    let default =
        detect::container_folder(folder.root()).filter(|_| overrides.selection.format != Some(Format::OpenEvolve));
    let named =
        overrides.selection.evaluator.as_deref().or(default).unwrap_or(EVALUATOR).trim_end_matches("evaluate.sh");
    if !folder.root().join(named).is_dir() {
        return Ok(EvaluatorKind::Python(folder.file(named)?.0));
    }
    let (name, listed) = folder.file(&format!("./{named}/evaluate.sh"))?;
    script::check(&name, &listed.host_path)?;
    Ok(EvaluatorKind::Container(folder_prefix(&name).to_owned()))
}

fn python_environment(
    folder: &Folder,
    evaluator: &str,
    sources: &Sources,
    overrides: &Overrides,
) -> Result<EnvironmentKeys> {
    let listed = python::listed_requirements(folder, evaluator, overrides)?;
    Ok(EnvironmentKeys {
        pip: Some(OneOrMany::Many(sources.with_imported_packages(listed))),
        docker_access: Some(sources.imports("ale_bench")),
        ..EnvironmentKeys::default()
    })
}

/// Returns the environment of a container evaluator. It adds the packages that the seed imports and the image's own
/// files never name.
fn container_environment(folder: &Folder, prefix: &str, sources: &Sources) -> Result<EnvironmentKeys> {
    let dockerfile = folder.file(&format!("{prefix}Dockerfile"))?.0;
    let named = ["Dockerfile", "requirements.txt"].map(|name| {
        let file = folder.file(&format!("{prefix}{name}"));
        file.and_then(|(_, listed)| text::read(&listed.host_path)).unwrap_or_default().to_lowercase()
    });
    let omitted = sources.packages().filter(|package| !named.iter().any(|text| text.contains(package)));
    let pip = Some(OneOrMany::Many(omitted.map(str::to_owned).collect()));
    Ok(EnvironmentKeys { dockerfile: Some(dockerfile), pip, ..EnvironmentKeys::default() })
}

/// Returns the problem statement: the system message, or the file or template that it names.
fn statement(folder: &Folder, prompt: Option<&Prompt>, config: Option<&str>) -> Result<String> {
    let message = prompt.and_then(|prompt| prompt.system_message.as_deref()).unwrap_or_default().trim();
    if message.len() < 256 && !message.contains('\n') {
        let prefix = config.map_or("", folder_prefix);
        let templates = prompt.and_then(|prompt| prompt.template_dir.as_deref()).unwrap_or(".").trim_end_matches('/');
        let template = if message.is_empty() { "system_message" } else { message };
        // OpenEvolve finds the folder from wherever it was started, so only its last name is certain.
        let folders = [templates, templates.rsplit('/').next().unwrap_or_default()];
        let names = folders.map(|templates| format!("{prefix}{templates}/{template}.txt"));
        let mut files = [format!("{prefix}{message}")].into_iter().chain(names).flat_map(|name| folder.file(&name));
        if let Some((_, listed)) = files.next() {
            return text::read(&listed.host_path);
        }
    }
    Ok(if message == "system_message" { "" } else { message }.to_owned())
}

/// Removes configs, which may hold answers and API keys, and earlier results from `folder`. Those that the evaluator
/// names stay, and are returned so that they can be hidden from the agent.
fn withhold(folder: &mut Folder, config: Option<&str>, seed: &str, sources: &Sources) -> Vec<String> {
    let is_withheld = |name: &str| {
        let own = &name[folder_prefix(name).len()..];
        let is_result = RESULT_PREFIXES.iter().any(|prefix| name.starts_with(prefix) || own.starts_with(prefix));
        !Path::new(name).starts_with(seed)
            && (Some(name) == config || detect::is_config(own) || own == ".env" || is_result)
    };
    let names = folder.files().keys().filter(|name| is_withheld(name)).cloned();
    let is_read = |name: &String| ["\"", "'"].iter().any(|quote| sources.mentions(&format!("{name}{quote}")));
    let (read, unread): (Vec<_>, Vec<_>) = names.partition(is_read);
    folder.leave_out(|name| unread.binary_search_by(|other| other.as_str().cmp(name)).is_ok());
    read
}
