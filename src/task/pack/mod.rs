//! Writes the entrants' copy of a task, which holds only what an agent may read.

mod manifests;

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path};

use serde::Serialize;

use super::folder::name_of;
use super::{load_with, public};
use crate::domain::{Context, Error, Result, ScorerProgram, SolutionKind, Task, TaskFile, container_layout, text};

/// What a copy holds and lacks. `pack --json` prints it.
#[derive(Serialize)]
pub struct Packed {
    pub files: Vec<String>,
    /// The task's private, hidden and secret files.
    pub left_out: Vec<String>,
    /// Whether the copy gives the task's own public scores.
    pub scores_alike: bool,
    /// What the organiser should know, a sentence each.
    pub notes: Vec<String>,
}

/// Writes the copy of `task` to `out`, whole or not at all.
pub fn pack(task: &Task, out: &Path) -> Result<Packed> {
    check_kind(task)?;
    let root = if task.source.is_dir() { &task.source } else { task.source.parent().unwrap_or(&task.source) };
    let out = check_out(root, out)?;
    // An agent gets the seed even if a pattern hides it.
    let is_seed =
        |file: &TaskFile| task.solution.seed_name.as_ref().is_some_and(|seed| Path::new(&file.name).starts_with(seed));
    let (open, closed): (Vec<_>, Vec<_>) =
        task.files.iter().partition(|file| file.is_open() || (is_seed(file) && !file.secret));
    let manifests = manifests::of(task, root)?;
    let write = || -> io::Result<()> {
        let parent = out.parent().unwrap_or(&out);
        fs::create_dir_all(parent)?;
        let drafts = tempfile::Builder::new().prefix(".draft-").tempdir_in(parent)?;
        let draft = drafts.path().join("task");
        let place = |name: &str| fs::create_dir_all(draft.join(name).with_file_name("")).map(|()| draft.join(name));
        for file in &open {
            let path = place(&file.name)?;
            fs::copy(&file.host_path, &path)?;
            fs::set_permissions(path, Permissions::from_mode(if file.executable { 0o755 } else { 0o644 }))?;
        }
        manifests.iter().try_for_each(|(name, yaml)| fs::write(place(name)?, yaml))?;
        fs::rename(draft, &out)
    };
    write().or_environment(|| format!("cannot write {}", out.display()))?;
    let (scores_alike, notes) = examine(task, &closed, &out)?;
    let names = |files: Vec<&TaskFile>| files.into_iter().map(|file| file.name.clone()).collect::<Vec<_>>();
    let files = manifests.into_iter().map(|(name, _)| name).chain(names(open)).collect();
    Ok(Packed { files, left_out: names(closed), scores_alike, notes })
}

fn check_kind(task: &Task) -> Result<()> {
    match task.solution.shape {
        SolutionKind::Container => Err(Error::usage("a Harbor task takes no entries, so it has no entrants' copy")),
        SolutionKind::Repository => Err(Error::usage("a repository's task needs the repository, with its commit")
            .with_mend("let the entrants clone it, since git tracks nothing that the task holds back")),
        SolutionKind::File { .. } | SolutionKind::Folder => Ok(()),
    }
}

/// Returns `out` as an absolute path. It refuses one that holds anything, or that would become part of the task.
fn check_out(root: &Path, out: &Path) -> Result<path::PathBuf> {
    if out.exists() && out.read_dir().map_or(true, |mut entries| entries.next().is_some()) {
        return Err(Error::usage(format!("--out: {} is not empty", out.display())).with_mend("give a new directory"));
    }
    let absolute = out.canonicalize().or_else(|_| path::absolute(out)).or_usage(|| "--out")?;
    if absolute.ancestors().find_map(|folder| folder.canonicalize().ok()).is_some_and(|real| real.starts_with(root)) {
        return Err(Error::usage(format!("--out: {} lies within the task", out.display()))
            .with_mend("give a directory beside it"));
    }
    Ok(absolute)
}

/// Loads the copy. Returns whether it scores as the task does on its public data, and the notes on it.
fn examine(task: &Task, closed: &[&TaskFile], copy: &Path) -> Result<(bool, Vec<String>)> {
    let unread: Vec<_> = closed.iter().filter(|file| !file.private).map(|file| file.name.clone()).collect();
    let words = match &task.scorer.program {
        ScorerProgram::Python { file, .. } => std::slice::from_ref(file),
        ScorerProgram::Command { argv } => &argv[..argv.len().min(2)],
        _ => &[],
    };
    let mut named =
        words.iter().flat_map(|word| name_of(word.trim_start_matches(container_layout::EVAL).trim_start_matches('/')));
    if let Some(evaluator) = named.find(|name| unread.contains(name)) {
        let note = format!(
            "The evaluator, {evaluator}, is hidden, so the copy lacks it and cannot score. Entrants get a score only by submitting."
        );
        return Ok((false, vec![note]));
    }
    let mut keys = task.keys.clone();
    manifests::drop_held_back(&mut keys);
    let source =
        task.source.file_name().filter(|_| task.source.is_file()).map_or(copy.to_owned(), |name| copy.join(name));
    let difference = match load_with(&source, &keys) {
        Err(error) => Some(format!("The copy cannot score: {}.", error.cause())),
        Ok(_) if !unread.is_empty() => Some(format!(
            "The scorer can read files that the copy lacks, so the copy may fail or score otherwise: {}.",
            text::some_names(&unread)
        )),
        Ok(loaded) if loaded.hash != public::hash_of(task)? => {
            Some("The copy's settings differ from the task's, so it may score otherwise. Put text that looks like a number in quotes.".into())
        }
        Ok(_) => None,
    };
    let flags = (!keys.is_empty())
        .then(|| format!("Entrants must give the same overrides: {}.", serde_json::Value::from(keys)));
    Ok((difference.is_none(), difference.into_iter().chain(flags).collect()))
}
