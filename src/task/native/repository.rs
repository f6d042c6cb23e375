//! Loads the keys `repository`, `revision` and `protected`.

use std::path::Path;
use std::sync::Arc;

use super::Loader;
use crate::domain::repository::parents;
use crate::domain::{
    Error, FileMode, Protection, Repository, Result, Solution, SolutionKind, TaskFile, Version, container_layout, text,
};
use crate::task::folder::{Folder, name_of};
use crate::task::manifest::{EnvKey, HiddenKey, Manifest, OneOrMany};
use crate::task::repository::{self, Objects};
use crate::task::{protected, rules};

/// Lists a task's folder. Of what lies in its repository, only the files that the manifest names are the task's own.
pub(super) fn list_folder(root: &Path, source: &Path, manifest: &Manifest) -> Result<Folder> {
    let folder = manifest.repository.as_ref().and_then(|path| root.join(path).canonicalize().ok());
    let Some(folder) = folder.filter(|folder| folder.starts_with(root)) else { return Folder::list(root, source) };
    let named: Vec<_> = named_paths(manifest).into_iter().map(|name| root.join(name)).collect();
    let is_named = |path: &Path| named.iter().any(|named| path.starts_with(named) || named.starts_with(path));
    Folder::list_without(root, source, &|path| path.starts_with(&folder) && !is_named(path))
}

/// Returns the paths that the manifest may be naming, each cut off before its first wildcard.
fn named_paths(manifest: &Manifest) -> Vec<String> {
    let (scorer, environment) =
        (manifest.scorer.clone().unwrap_or_default(), manifest.environment.clone().unwrap_or_default());
    let commands = scorer.command.iter().chain(manifest.tools.iter().flatten().map(|tool| &tool.command));
    let words = commands.flat_map(|command| match command {
        OneOrMany::One(line) => rules::words(line).unwrap_or_default(),
        OneOrMany::Many(words) => words.clone(),
    });
    let hidden = match scorer.hidden {
        Some(HiddenKey::Named(names)) => Some(names),
        _ => None,
    };
    let entries = |lists: [Option<OneOrMany>; 2]| lists.into_iter().flatten().flat_map(|list| list.as_slice().to_vec());
    let mounts =
        entries([scorer.mounts, environment.mounts]).filter_map(|line| Some(line.split_once(':')?.0.to_owned()));
    // An evaluator imports the files beside it.
    let evaluators = scorer.python.iter().filter_map(|file| Some(parents(&name_of(file).ok()?).last()?.to_owned()));
    let files =
        [manifest.description_file.clone(), environment.dockerfile, scorer.python.clone()].into_iter().flatten();
    let written = words.chain(entries([scorer.private, hidden])).chain(mounts).chain(evaluators).chain(files);
    let literal = |word: String| {
        let name = name_of(word.strip_prefix(&format!("{}/", container_layout::EVAL)).unwrap_or(&word)).ok()?;
        let parts: Vec<_> = name.split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect();
        (!parts.is_empty()).then(|| parts.join("/"))
    };
    written.filter_map(literal).collect()
}

impl Loader<'_> {
    pub(super) fn repository_solution(&self, manifest: &Manifest, path: &str, source: &Path) -> Result<Solution> {
        for (key, value) in [("solution", &manifest.solution), ("solution_suffix", &manifest.solution_suffix)] {
            if value.is_some() {
                return Err(self.fault(key, "`repository` is given too", "keep one"));
            }
        }
        if path.contains("://") || path.starts_with("git@") {
            return Err(self.fault("repository", "this is an address", "clone it, and give the clone's path"));
        }
        let (root, revision) = (self.folder.root(), manifest.revision.as_deref().unwrap_or("HEAD"));
        let repository = repository::load(&root.join(path), revision, root).map_err(|error| {
            let is_revisions = manifest.revision.is_some() && error.cause().contains("has no commit");
            self.blame(if is_revisions { "revision" } else { "repository" }, error)
        })?;
        let mut objects = Objects::of(&repository.base.folder);
        let mut names = protected::SeedNames::new();
        for (name, file) in &repository.files {
            let target = (file.mode == FileMode::Link).then(|| objects.read(file)).transpose()?;
            names.insert(name, target.map(|target| String::from_utf8_lossy(&target).into_owned()));
        }
        let mut protection = self.protection(manifest, &names)?;
        // A patch must not change the task that judged it.
        if let Some(name) = name_within(&repository, source) {
            let kept =
                if repository.files.contains_key(name) { &mut protection.paths } else { &mut protection.reserved };
            if !parents(name).any(|parent| kept.contains(parent)) {
                kept.insert(name.to_owned());
            }
        }
        let (seed, repository) = (Some(Version::of_file("")), Some(Arc::new(repository)));
        Ok(Solution { shape: SolutionKind::Repository, seed, seed_name: None, repository, protection })
    }

    pub(super) fn protection(&self, manifest: &Manifest, seed: &protected::SeedNames) -> Result<Protection> {
        let patterns = self.each("protected", manifest.protected.as_ref(), |entry| protected::pattern(entry, seed))?;
        let variables = manifest.environment.as_ref().and_then(|keys| keys.env.clone()).map(EnvKey::into_map);
        let python_path = variables.and_then(|mut variables| variables.remove("PYTHONPATH").flatten());
        Ok(protected::resolve(patterns, seed, &python_path.unwrap_or_default()))
    }

    /// Refuses to hold back a file that the agent gets anyway, in the seed.
    pub(super) fn check_held_back(&self, repository: &Repository, files: &[TaskFile]) -> Result<()> {
        let is_tracked = |file: &&TaskFile| {
            name_within(repository, &file.host_path).is_some_and(|name| repository.files.contains_key(name))
        };
        let Some(file) = files.iter().filter(|file| file.private || file.hidden).find(is_tracked) else {
            return Ok(());
        };
        let error =
            Error::usage(format!("git tracks `{}`, so it is in the agent's seed", text::one_line(&file.name, 200)))
                .with_mend("keep it out of the commit, or outside the folder that `repository` names");
        Err(self.blame(if file.private { "scorer.private" } else { "scorer.hidden" }, error))
    }
}

fn name_within<'a>(repository: &Repository, path: &'a Path) -> Option<&'a str> {
    path.strip_prefix(&repository.base.folder).ok()?.to_str()
}
