//! The loader for OpenEvolve's and SkyDiscover's folders: a program, an evaluator and a config, named only by habit.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::detect::{self, EVALUATOR};
use super::folder::{Folder, name_of};
use super::keys::Laid;
use super::native::manifest::{CascadeKey, EnvironmentKeys, Manifest, OneOrMany, ScorerKeys};
use super::native::{self, Draft};
use super::python::{self, Sources, beside};
use super::stages::{self, Habits};
use super::yaml::Document;
use super::{rules, text};
use crate::domain::{Error, Format, Mean, Result, SolutionKind, Task};

const ALIASES: [(&str, &str); 3] = [
    ("description", "prompt.system_message"),
    ("scorer.timeout", "evaluator.timeout"),
    ("scorer.cascade", "evaluator.cascade_thresholds"),
];
const USUAL_CONFIGS: [&str; 3] = ["config.yaml", "config.yml", "config_phase_1.yaml"];
/// The starts of the names of what earlier searches leave behind, and of what reports on them.
const RESULTS: [&str; 5] = ["best_program", "evolved_program", "openevolve_output", "outputs/", "README"];
/// Some evaluators write to their working directory, so they get one that mirrors the image's.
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

enum Route {
    Python(String),
    /// The start of the names of its `Dockerfile` and `evaluate.sh`.
    Container(String),
}

pub fn load(root: PathBuf, config_path: Option<&Path>, laid: &Laid) -> Result<Task> {
    let mut folder = Folder::list(&root, &root)?;
    let in_folder = |error: Error| error.about(text::shown(&root));
    let file_name = config_path.and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
    let config_name = config_name(&folder, laid.pointers.config.as_ref().or(file_name.as_ref())).map_err(in_folder)?;
    let document = match &config_name {
        Some(name) => Document::read(&root.join(name))?.lenient(),
        None => Document::of_value(&text::shown(&root), &serde_json::json!({})),
    };
    let mut config: Config = if document.is_blank() { Config::default() } else { document.parse()? };
    if config.language.as_deref() == Some("image") {
        return Err(document.blame("language", Error::usage("this task scores a picture that a model draws")));
    }
    let seed = seed(&folder, laid, &config).map_err(in_folder)?;
    let route = route(&folder, laid).map_err(in_folder)?;
    let evaluator = if let Route::Python(file) = &route { Some(&**file) } else { None };
    let sources = Sources::read(&folder, evaluator, Some(&seed));
    let has_own_keys = config.search.or(config.max_solution_length).or(config.diff_based_generation).is_some();
    let is_sky = has_own_keys || evaluator.is_none() || sources.import("skydiscover");
    let format = laid.pointers.format.unwrap_or(if is_sky { Format::SkyDiscover } else { Format::OpenEvolve });

    let keys = config.evaluator.take().unwrap_or_default();
    let (limit, usual): (_, &[f64]) =
        if format == Format::SkyDiscover { ("360", &[0.3, 0.6]) } else { ("300", &[0.5, 0.75, 0.9]) };
    let thresholds = keys.cascade_thresholds.filter(|list| !list.is_empty()).unwrap_or(usual.to_vec());
    let most_stages = if format == Format::OpenEvolve && thresholds.len() > 1 { 3 } else { 2 };
    let (scorer, environment) = match &route {
        Route::Python(file) => {
            let is_on = keys.cascade_evaluation.unwrap_or(true);
            let cascade = if is_on { CascadeKey::Thresholds(thresholds) } else { CascadeKey::Switch(false) };
            let scorer = ScorerKeys { python: Some(file.clone()), cascade: Some(cascade), ..ScorerKeys::default() };
            (scorer, for_python(&folder, file, &sources, laid)?)
        }
        Route::Container(start) => {
            let argv = OneOrMany::Many(["sh", "-c", RUN_SCRIPT, "sh"].map(str::to_owned).to_vec());
            (ScorerKeys { command: Some(argv), ..ScorerKeys::default() }, for_container(&folder, start, &sources)?)
        }
    };
    let statement = statement(&folder, config.prompt.as_ref(), config_name.as_deref())?;
    let hidden = withhold(&mut folder, config_name.as_deref(), &seed, &sources);
    let manifest = Manifest {
        name: Some(name(&root, &seed)),
        description: Some(native::brief_about(&seed, &statement)),
        solution: Some(seed),
        scorer: Some(ScorerKeys { timeout: keys.timeout.or(Some(limit.into())), ..scorer }),
        environment: Some(environment),
        ..Manifest::default()
    };
    let suffix = config.file_suffix.as_deref().filter(|suffix| *suffix != ".py").map(rules::suffix).transpose();
    let suffix = suffix.map_err(|error| document.blame("file_suffix", error))?;
    let source = file_name.map_or(root.clone(), |name| root.join(name));
    let mut task = native::build(Draft { manifest, folder, source, document, aliases: &ALIASES }, laid)?;
    task.files.iter_mut().for_each(|file| file.hidden |= hidden.contains(&file.name));
    if let (Some(suffix), SolutionKind::File { .. }) = (suffix, &task.solution.shape) {
        task.solution.shape = SolutionKind::File { suffix };
    }
    task.scorer.is_benchmark = evaluator.is_none() && !laid.has("scorer.command") && !laid.has("scorer.python");
    let features = config.database.and_then(|keys| keys.feature_dimensions).filter(|_| format == Format::OpenEvolve);
    let mean =
        Mean { counts_switches: false, except: features.iter().flat_map(OneOrMany::as_slice).cloned().collect() };
    stages::apply(&mut task.scorer, Habits { most_stages, margin: Duration::ZERO, mean }, &sources, laid);
    Ok(Task { format, ..task })
}

/// The name of the seed's folder. A bare number, as in `hexagon_packing/11`, keeps its parent's.
fn name(root: &Path, seed: &str) -> String {
    let folder = root.join(beside(seed));
    let mut parts = folder.components().rev().map(|part| text::shown(part.as_ref()));
    match (parts.next().unwrap_or_default(), parts.next()) {
        (last, Some(parent)) if last.bytes().all(|byte| byte.is_ascii_digit()) => format!("{parent}_{last}"),
        (last, _) => last,
    }
}

fn config_name(folder: &Folder, named: Option<&String>) -> Result<Option<String>> {
    match named.map(String::as_str).or(USUAL_CONFIGS.into_iter().find(|name| folder.files().contains_key(*name))) {
        Some(name) => Ok(Some(folder.file(name)?.0)),
        None => only(folder, detect::is_config, "--config"),
    }
}

/// The one file or folder at the top whose name fits.
fn only(folder: &Folder, fits: fn(&str) -> bool, flag: &str) -> Result<Option<String>> {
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

fn seed(folder: &Folder, laid: &Laid, config: &Config) -> Result<String> {
    if let Some(named) = &laid.pointers.program {
        return name_of(named);
    }
    only(folder, detect::is_seed, "--program")?.ok_or_else(|| {
        let why = if config.benchmark.is_some() { ", because its `benchmark` writes one as it runs" } else { "" };
        Error::usage(format!("there is no initial_program{why}")).with_mend("name the seed with --program")
    })
}

fn route(folder: &Folder, laid: &Laid) -> Result<Route> {
    let usual = detect::container_folder(folder.root()).filter(|_| laid.pointers.format != Some(Format::OpenEvolve));
    let named = laid.pointers.evaluator.as_deref().or(usual).unwrap_or(EVALUATOR).trim_end_matches("evaluate.sh");
    if !folder.root().join(named).is_dir() {
        return Ok(Route::Python(folder.file(named)?.0));
    }
    let (script, listed) = folder.file(&format!("./{named}/evaluate.sh"))?;
    native::check_script(&script, &listed.host_path)?;
    Ok(Route::Container(beside(&script).to_owned()))
}

fn for_python(folder: &Folder, evaluator: &str, sources: &Sources, laid: &Laid) -> Result<EnvironmentKeys> {
    let names = [beside(evaluator), ""].map(|start| format!("{start}requirements.txt"));
    let file = names.iter().find(|name| folder.files().contains_key(*name)).filter(|_| !laid.has("environment.pip"));
    let listed = file.map(|name| python::requirements(folder, name)).transpose()?.unwrap_or_default();
    Ok(EnvironmentKeys {
        pip: Some(OneOrMany::Many(sources.complete(listed))),
        docker_access: Some(sources.import("ale_bench")),
        ..EnvironmentKeys::default()
    })
}

/// Adds what the seed imports and the image's own files never name.
fn for_container(folder: &Folder, start: &str, sources: &Sources) -> Result<EnvironmentKeys> {
    let dockerfile = folder.file(&format!("{start}Dockerfile"))?.0;
    let named = ["Dockerfile", "requirements.txt"].map(|name| {
        let file = folder.file(&format!("{start}{name}"));
        file.and_then(|(_, listed)| text::read(&listed.host_path)).unwrap_or_default().to_lowercase()
    });
    let omitted = sources.packages().filter(|package| !named.iter().any(|text| text.contains(package)));
    let pip = Some(OneOrMany::Many(omitted.map(str::to_owned).collect()));
    Ok(EnvironmentKeys { dockerfile: Some(dockerfile), pip, ..EnvironmentKeys::default() })
}

/// The system message, or the file or template that it names.
fn statement(folder: &Folder, prompt: Option<&Prompt>, config: Option<&str>) -> Result<String> {
    let message = prompt.and_then(|prompt| prompt.system_message.as_deref()).unwrap_or_default().trim();
    if message.len() < 256 && !message.contains('\n') {
        let start = config.map_or("", beside);
        let templates = prompt.and_then(|prompt| prompt.template_dir.as_deref()).unwrap_or(".").trim_end_matches('/');
        let template = if message.is_empty() { "system_message" } else { message };
        // OpenEvolve finds the folder from wherever it was started, so only its last name is certain.
        let folders = [templates, templates.rsplit('/').next().unwrap_or_default()];
        let names = folders.map(|templates| format!("{start}{templates}/{template}.txt"));
        let mut files = [format!("{start}{message}")].into_iter().chain(names).flat_map(|name| folder.file(&name));
        if let Some((_, listed)) = files.next() {
            return text::read(&listed.host_path);
        }
    }
    Ok(if message == "system_message" { "" } else { message }.to_owned())
}

/// Leaves out configs, which may hold answers and API keys, and earlier results. Gives those that the evaluator
/// names, which stay for it alone to read.
fn withhold(folder: &mut Folder, config: Option<&str>, seed: &str, sources: &Sources) -> Vec<String> {
    let is_withheld = |name: &str| {
        let own = &name[beside(name).len()..];
        let is_result = RESULTS.iter().any(|start| name.starts_with(start) || own.starts_with(start));
        !Path::new(name).starts_with(seed)
            && (Some(name) == config || detect::is_config(own) || own == ".env" || is_result)
    };
    let names = folder.files().keys().filter(|name| is_withheld(name)).cloned();
    let is_read = |name: &String| ["\"", "'"].iter().any(|quote| sources.mention(&format!("{name}{quote}")));
    let (read, unread): (Vec<_>, Vec<_>) = names.partition(is_read);
    folder.leave_out(|name| unread.binary_search_by(|other| other.as_str().cmp(name)).is_ok());
    read
}
