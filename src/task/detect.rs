//! Detects a task's format from the names of its files.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::folder::{self, is_always_skipped};
use super::outputs::is_output;
use super::overrides::FileSelection;
use super::text::{self, show_path};
use super::{autoresearch, unsupported};
use crate::domain::{Context, Error, Format, Result};

/// The names of each format's manifest. The first format that matches wins.
const MANIFESTS: [(Format, &[&str]); 3] = [
    (Format::Native, &["task.yaml", "task.yml"]),
    (Format::Harbor, &["task.toml"]),
    (Format::Galapagos, &["card.yaml", "card.yml"]),
];
pub const EVALUATOR: &str = "evaluator.py";
pub const DEFAULT_CONFIGS: [&str; 3] = ["config.yaml", "config.yml", "config_phase_1.yaml"];
pub const SHINKA_EVALUATOR: &str = "evaluate.py";
/// The suffixes of ShinkaEvolve's seeds, in the order in which it prefers them.
const SHINKA_SUFFIXES: &str = "py go sv jl rs cpp cc cxx cu swift json f90 f95 f03 f08 wl";
const SEED_STEMS: [&str; 3] = ["initial_program", "init_program", "initial_prompt"];
const HELP: &str = "give a folder that holds a task.yaml, a task.toml, a card.yaml, a .auto/measure.sh, or an evaluator \
                    beside an initial program; --program and --evaluator name files that are called otherwise";

/// The kind of task that was found at a path.
pub enum Detected {
    /// A task of this format, with the path of its manifest.
    Manifest(Format, PathBuf),
    /// A task of this format, which has no manifest, with its canonical folder.
    Folder(Format, PathBuf),
    /// An OpenEvolve or SkyDiscover folder, with the config that was named, if any. Only the contents tell the two
    /// apart.
    Evolve(PathBuf, Option<PathBuf>),
}

pub fn detect(path: &Path, selection: &FileSelection) -> Result<Detected> {
    let metadata = path.metadata().or_usage(|| format!("cannot read the task {}", show_path(path)));
    let is_evolve = matches!(selection.format, Some(Format::OpenEvolve | Format::SkyDiscover));
    if !metadata.map_err(|error| error.with_mend(HELP))?.is_dir() {
        let root = folder::root_of(path)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let by_name = MANIFESTS.iter().find(|(_, names)| names.contains(&&*name)).map(|(format, _)| *format);
        if is_evolve || (selection.format.is_none() && is_config(&name) && has_evolve_task(&root, selection)) {
            return Ok(Detected::Evolve(root, Some(path.to_owned())));
        }
        return match selection.format {
            Some(format @ (Format::Shinka | Format::PiAutoresearch)) => Ok(Detected::Folder(format, root)),
            chosen => with_manifest(chosen, by_name.unwrap_or_default(), path),
        };
    }
    let root = || path.canonicalize().or_usage(|| format!("cannot read {}", show_path(path)));
    // CORAL's manifest has the name of ours.
    let chosen = selection.format.map(|format| if format == Format::Coral { Format::Native } else { format });
    for (format, names) in MANIFESTS.iter().filter(|(format, _)| chosen.is_none_or(|chosen| chosen == *format)) {
        let found: Vec<_> = names.iter().map(|name| path.join(name)).filter(|path| exists_or_is_link(path)).collect();
        match &found[..] {
            [] if selection.format.is_none() => {}
            [] => return Err(Error::usage(format!("{} holds no {}", show_path(path), names[0])).with_mend(HELP)),
            [manifest] => return with_manifest(selection.format, *format, manifest),
            _ => {
                return Err(Error::usage(format!("{} holds both {}", show_path(path), names.join(" and ")))
                    .with_mend("remove one, or give the path of the one that you mean"));
            }
        }
    }
    let has_seed = selection.program.is_some() || shinka_seed(path).is_some();
    let is_shinka = has_seed && path.join(SHINKA_EVALUATOR).exists();
    let format = match selection.format {
        None if has_evolve_task(path, selection) => None,
        None if is_shinka => Some(Format::Shinka),
        None => autoresearch::layout_of(path).map(|_| Format::PiAutoresearch),
        chosen => chosen.filter(|_| !is_evolve),
    };
    if let Some(format) = format {
        return Ok(Detected::Folder(format, root()?));
    }
    if is_evolve || selection.program.is_some() || has_evolve_task(path, selection) {
        return Ok(Detected::Evolve(root()?, None));
    }
    unsupported::refusal(path).map_or(Ok(()), Err)?;
    Err(Error::usage(format!("{} holds no task.yaml, and no task of another format", show_path(path))).with_mend(HELP))
}

/// Returns the task of `manifest`. Three formats call theirs `task.yaml`, and only its top-level keys tell them apart.
fn with_manifest(chosen: Option<Format>, by_name: Format, manifest: &Path) -> Result<Detected> {
    let is_open = chosen.is_none() && by_name == Format::Native;
    let source = if is_open { text::read(manifest).unwrap_or_default() } else { String::new() };
    let has =
        |key: &str| source.lines().any(|line| line.split_once(':').is_some_and(|(first, _)| first.trim_end() == key));
    if !has("scorer") && (has("instruction") || has("descriptions")) {
        manifest.parent().and_then(unsupported::refusal).map_or(Ok(()), Err)?;
    }
    let is_coral = !has("scorer") && has("task");
    Ok(Detected::Manifest(if is_coral { Format::Coral } else { chosen.unwrap_or(by_name) }, manifest.to_owned()))
}

pub fn shinka_seed(root: &Path) -> Option<String> {
    SHINKA_SUFFIXES.split(' ').map(|suffix| format!("initial.{suffix}")).find(|name| root.join(name).exists())
}

/// Whether `path` looks like a task, valid or not. A glob skips the paths that do not.
pub fn is_task(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_manifest = MANIFESTS.iter().any(|(_, names)| names.contains(&&*name));
    if !(if path.is_dir() { !is_output(path) } else { is_manifest }) {
        return false;
    }
    match detect(path, &FileSelection::default()) {
        Ok(Detected::Manifest(Format::Galapagos, card)) => !is_method_card(&card),
        Ok(_) => true,
        Err(_) if unsupported::refusal(path).is_some() => true,
        Err(_) => MANIFESTS.iter().flat_map(|(_, names)| *names).any(|name| exists_or_is_link(&path.join(name))),
    }
}

/// Returns the folders of all tasks at or below `folder`, sorted. It does not search within a run, a sweep, a
/// container evaluator, or a task with a manifest.
pub fn find(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut tasks = Vec::new();
    let mut walk = WalkDir::new(folder).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.or_usage(|| format!("cannot search {}", show_path(folder)))?;
        let name = entry.file_name().to_string_lossy();
        let is_evaluator = || entry.path().parent().and_then(container_folder) == Some(&name);
        let is_skipped = entry.depth() > 0 && (name.starts_with('.') || is_always_skipped(&name) || is_evaluator());
        if !entry.path().is_dir() {
            continue;
        }
        let is_found = !is_skipped && is_task(entry.path());
        tasks.extend(is_found.then(|| entry.path().to_owned()));
        // A link to a task counts, but no link is searched.
        let is_entered = entry.file_type().is_dir() || entry.depth() == 0;
        // Without a manifest, a folder may be a task and hold its variants too.
        let is_whole = is_found && !matches!(detect(entry.path(), &FileSelection::default()), Ok(Detected::Evolve(..)));
        if is_entered && (is_whole || is_skipped || is_output(entry.path())) {
            walk.skip_current_dir();
        }
    }
    Ok(tasks)
}

/// Returns the tasks below `path` if it is a folder of them, and otherwise `path` itself.
pub fn one_or_all(path: &Path) -> Result<Vec<PathBuf>> {
    let below = if path.is_dir() && !is_task(path) { find(path)? } else { Vec::new() };
    Ok(if below.is_empty() { vec![path.to_owned()] } else { below })
}

/// Whether `card` describes one of Galapagos' search methods, which have cards as its tasks do.
pub fn is_method_card(card: &Path) -> bool {
    text::read(card).is_ok_and(|text| text.lines().any(|line| line.starts_with("controller:")))
}

/// Whether `name` is that of an OpenEvolve or SkyDiscover config.
pub fn is_config(name: &str) -> bool {
    name.starts_with("config") && (name.ends_with(".yaml") || name.ends_with(".yml"))
}

pub fn is_seed(name: &str) -> bool {
    SEED_STEMS.contains(&name.rsplit_once('.').map_or(name, |(stem, _)| stem))
}

/// Returns the folder, from `root`, that holds SkyDiscover's `Dockerfile` and `evaluate.sh`.
pub fn container_folder(root: &Path) -> Option<&'static str> {
    let holds_both = |name: &&str| ["Dockerfile", "evaluate.sh"].iter().all(|file| root.join(name).join(file).exists());
    ["evaluator", "."].into_iter().find(holds_both)
}

fn has_evolve_task(root: &Path, selection: &FileSelection) -> bool {
    let mut names = root.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    selection.evaluator.is_some()
        || container_folder(root).is_some()
        || (root.join(EVALUATOR).exists()
            && (selection.program.is_some() || names.any(|name| is_seed(&name.to_string_lossy()))))
}

fn exists_or_is_link(path: &Path) -> bool {
    path.is_symlink() || path.exists()
}
