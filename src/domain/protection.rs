//! The paths of a solution that every scoring sees as the seed has them.

use std::collections::BTreeSet;

use globset::GlobSet;
use serde::Serialize;

use super::repository::parents;
use super::{Verdict, Version, text, wire};

/// What the task's `protected` key covers. Its serde form is that key, since the seed decides the rest.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Protection {
    pub patterns: Vec<String>,
    /// The compiled patterns.
    #[serde(skip)]
    pub globs: GlobSet,
    /// The seed's protected files and folders. None lies within another.
    #[serde(skip)]
    pub paths: BTreeSet<String>,
    /// The paths at which a new file would be read in place of a protected one, or ahead of it. A path that ends in
    /// `.py` stands for each form of that Python module.
    #[serde(skip)]
    pub reserved: BTreeSet<String>,
}

impl Protection {
    /// Whether a change to the file `name` is dropped.
    pub fn covers(&self, name: &str) -> bool {
        let is_named =
            |path: &str| self.paths.contains(path) || self.globs.is_match(path) || self.reserved.contains(path);
        let package = name.rsplit_once('/').filter(|(_, file)| wire::python_module(file) == Some("__init__"));
        let module = package.map(|(folder, _)| folder).or_else(|| wire::python_module(name)).unwrap_or(name);
        parents(name).chain([name]).any(is_named)
            || self.is_above_a_path(name)
            || (module != name && self.reserved.contains(&format!("{module}.py")))
    }

    /// Whether `name` must stay a folder, because it holds a protected path.
    fn is_above_a_path(&self, name: &str) -> bool {
        let prefix = format!("{name}/");
        self.paths.range(prefix.clone()..).next().is_some_and(|path| path.starts_with(&prefix))
    }

    /// Returns a folder solution with the seed's copy of each protected file, and the names of those that differed.
    pub fn restore(&self, version: &Version, seed: &Version) -> (Version, Vec<String>) {
        let changed = version.changes_since(Some(seed)).into_iter().map(|(name, _)| name);
        let dropped = changed.filter(|name| self.covers(name)).map(str::to_owned).collect();
        let kept = version.files().iter().filter(|file| !self.covers(&file.name));
        let restored = seed.files().iter().filter(|file| self.covers(&file.name));
        (Version::of_folder(kept.chain(restored).cloned().collect()), dropped)
    }

    /// Adds to a verdict's feedback that the changes to these files were dropped, if there are any.
    pub fn tell(mut verdict: Verdict, dropped: &[String]) -> Verdict {
        if !dropped.is_empty() {
            let notice = format!(
                "These paths are protected, so the changes to them were dropped: {}.",
                text::some_names(dropped)
            );
            verdict.feedback = format!("{}\n{notice}", verdict.feedback).trim_start().to_owned();
        }
        verdict
    }
}
