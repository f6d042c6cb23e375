//! Telling which format a task is written in, from the names of its files.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::folder::{self, is_litter, is_output};
use super::keys::Pointers;
use super::text::{self, shown};
use crate::domain::{Context, Error, Format, Result};

/// The first match wins.
const MANIFESTS: [(Format, &[&str]); 3] = [
    (Format::Native, &["task.yaml", "task.yml"]),
    (Format::Harbor, &["task.toml"]),
    (Format::Galapagos, &["card.yaml", "card.yml"]),
];
pub const EVALUATOR: &str = "evaluator.py";
const SEED_STEMS: [&str; 3] = ["initial_program", "init_program", "initial_prompt"];
const MEND: &str = "give a folder that holds a task.yaml, a task.toml, a card.yaml, or an evaluator.py beside an \
                    initial_program; --program and --evaluator name files that are called otherwise";

pub enum Found {
    Manifest(Format, PathBuf),
    /// OpenEvolve's or SkyDiscover's, which only its contents can tell apart. With the config that was named, if any.
    Loose(PathBuf, Option<PathBuf>),
}

pub fn detect(path: &Path, pointers: &Pointers) -> Result<Found> {
    let metadata = path.metadata().or_usage(|| format!("cannot read the task {}", shown(path)));
    let is_loose = matches!(pointers.format, Some(Format::OpenEvolve | Format::SkyDiscover));
    if !metadata.map_err(|error| error.with_mend(MEND))?.is_dir() {
        let root = folder::root_of(path)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let by_name = MANIFESTS.iter().find(|(_, names)| names.contains(&&*name)).map(|(format, _)| *format);
        if is_loose || (pointers.format.is_none() && is_config(&name) && has_loose_task(&root, pointers)) {
            return Ok(Found::Loose(root, Some(path.to_owned())));
        }
        return Ok(Found::Manifest(pointers.format.or(by_name).unwrap_or_default(), path.to_owned()));
    }
    for (format, names) in MANIFESTS.iter().filter(|(format, _)| pointers.format.is_none_or(|meant| meant == *format)) {
        let found: Vec<_> = names.iter().map(|name| path.join(name)).filter(|path| is_there(path)).collect();
        match &found[..] {
            [] if pointers.format.is_none() => {}
            [] => return Err(Error::usage(format!("{} holds no {}", shown(path), names[0])).with_mend(MEND)),
            [manifest] => return Ok(Found::Manifest(*format, manifest.clone())),
            _ => {
                return Err(Error::usage(format!("{} holds both {}", shown(path), names.join(" and ")))
                    .with_mend("remove one, or give the path of the one that you mean"));
            }
        }
    }
    if is_loose || pointers.program.is_some() || has_loose_task(path, pointers) {
        return Ok(Found::Loose(path.canonicalize().or_usage(|| format!("cannot read {}", shown(path)))?, None));
    }
    Err(Error::usage(format!("{} holds no task.yaml, and no task of another format", shown(path))).with_mend(MEND))
}

/// Whether `path` looks like a task, sound or not. A glob skips what does not.
pub fn is_task(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_manifest = MANIFESTS.iter().any(|(_, names)| names.contains(&&*name));
    if !(if path.is_dir() { !is_output(path) } else { is_manifest }) {
        return false;
    }
    match detect(path, &Pointers::default()) {
        Ok(Found::Manifest(Format::Galapagos, card)) => !is_method_card(&card),
        Ok(_) => true,
        Err(_) => MANIFESTS.iter().flat_map(|(_, names)| *names).any(|name| is_there(&path.join(name))),
    }
}

/// The folders of all tasks at or below `folder`, sorted. Nothing within a task, a run or a sweep is one.
pub fn find(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut tasks = Vec::new();
    let mut walk = WalkDir::new(folder).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.or_usage(|| format!("cannot search {}", shown(folder)))?;
        let name = entry.file_name().to_string_lossy();
        let is_passed_over = entry.depth() > 0 && (name.starts_with('.') || is_litter(&name));
        if !entry.path().is_dir() {
            continue;
        }
        let is_found = !is_passed_over && is_task(entry.path());
        tasks.extend(is_found.then(|| entry.path().to_owned()));
        // A link to a task counts, but no link is searched.
        let is_entered = entry.file_type().is_dir() || entry.depth() == 0;
        if is_entered && (is_found || is_passed_over || is_output(entry.path())) {
            walk.skip_current_dir();
        }
    }
    Ok(tasks)
}

/// Galapagos describes its search methods by cards too.
pub fn is_method_card(card: &Path) -> bool {
    text::read(card).is_ok_and(|text| text.lines().any(|line| line.starts_with("controller:")))
}

pub fn is_config(name: &str) -> bool {
    name.starts_with("config") && (name.ends_with(".yaml") || name.ends_with(".yml"))
}

pub fn is_seed(name: &str) -> bool {
    SEED_STEMS.contains(&name.rsplit_once('.').map_or(name, |(stem, _)| stem))
}

/// The folder, from `root`, of SkyDiscover's `Dockerfile` and `evaluate.sh`.
pub fn container_folder(root: &Path) -> Option<&'static str> {
    let holds_both = |name: &&str| ["Dockerfile", "evaluate.sh"].iter().all(|file| root.join(name).join(file).exists());
    ["evaluator", "."].into_iter().find(holds_both)
}

fn has_loose_task(root: &Path, pointers: &Pointers) -> bool {
    let mut names = root.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    pointers.evaluator.is_some()
        || container_folder(root).is_some()
        || (root.join(EVALUATOR).exists()
            && (pointers.program.is_some() || names.any(|name| is_seed(&name.to_string_lossy()))))
}

fn is_there(path: &Path) -> bool {
    path.is_symlink() || path.exists()
}
