//! Infers the packages that a task needs from its Python files, since no format lists them all.

use std::collections::BTreeSet;

use super::folder::{Folder, name_of};
use super::overrides::Overrides;
use super::text;
use crate::domain::{Error, Result};

pub const DEFAULT_IMAGE: &str = "python:3.11-slim";

/// Well-known modules, each with its package. An import outside this list installs nothing, because anyone may own a
/// package of that name.
const PACKAGES: [(&str, &str); 19] = [
    ("PIL", "pillow"),
    ("cvxpy", "cvxpy"),
    ("h5py", "h5py"),
    ("jax", "jax"),
    ("matplotlib", "matplotlib"),
    ("mpmath", "mpmath"),
    ("networkx", "networkx"),
    ("numba", "numba"),
    ("numpy", "numpy"),
    ("optax", "optax"),
    ("pandas", "pandas"),
    ("psutil", "psutil"),
    ("requests", "requests"),
    ("scipy", "scipy"),
    ("shapely", "shapely"),
    ("sklearn", "scikit-learn"),
    ("sympy", "sympy"),
    ("tqdm", "tqdm"),
    ("yaml", "pyyaml"),
];

/// What was read from a task's evaluator and seed.
pub struct Sources {
    /// The source of the evaluator, and of the task's modules that it imports.
    scorer: String,
    /// The imported modules that are not the task's own.
    modules: BTreeSet<String>,
}

impl Sources {
    /// Reads the evaluator and the seed. A missing or unreadable file is skipped here, and reported where it is needed.
    pub fn read(folder: &Folder, evaluator: Option<&str>, seed: Option<&str>) -> Self {
        let read = |name: &str| folder.file(name).and_then(|(_, listed)| text::read(&listed.host_path)).ok();
        let prefix = evaluator.map_or("", folder_prefix);
        let (mut scorer, mut modules) = (String::new(), BTreeSet::new());
        let mut pending: Vec<String> = evaluator.and_then(read).into_iter().collect();
        while let Some(source) = pending.pop() {
            for module in source.lines().map(str::trim_start).flat_map(imported_modules) {
                let name = format!("{prefix}{module}.py");
                if modules.insert(module.to_owned()) && folder.files().contains_key(&name) {
                    pending.extend(read(&name));
                }
            }
            scorer.push_str(&source);
        }
        // Only a seed's top-level imports count. Those within a function are mostly for plots that no scoring draws.
        let seed = seed.filter(|name| name.ends_with(".py")).and_then(read).unwrap_or_default();
        modules.extend(seed.lines().flat_map(imported_modules).map(str::to_owned));
        modules.retain(|module| !folder.files().contains_key(&format!("{prefix}{module}.py")));
        Self { scorer, modules }
    }

    /// Adds the top-level imports of the Python files that lie directly in the folder `seed`.
    pub fn with_seed_folder(mut self, folder: &Folder, seed: &str) -> Self {
        for (_, listed) in folder.below(seed).filter(|(name, _)| name.ends_with(".py") && !name.contains('/')) {
            let source = text::read(&listed.host_path).unwrap_or_default();
            let is_own = |module: &&str| folder.files().contains_key(&format!("{seed}/{module}.py"));
            self.modules
                .extend(source.lines().flat_map(imported_modules).filter(|module| !is_own(module)).map(str::to_owned));
        }
        self
    }

    /// Reads the Python files beside the evaluator whose names `sources` has as strings, and which it may so start.
    pub fn read_named_scripts(folder: &Folder, evaluator: Option<&str>, sources: &Self) -> Self {
        let prefix = evaluator.map_or("", folder_prefix);
        let is_named = |name: &&String| name.strip_prefix(prefix).is_some_and(|own| sources.quotes(own));
        let mut all = Self { scorer: String::new(), modules: BTreeSet::new() };
        for name in folder.files().keys().filter(|name| name.ends_with(".py")).filter(is_named) {
            let script = Self::read(folder, Some(name), None);
            all.scorer.push_str(&script.scorer);
            all.modules.extend(script.modules);
        }
        all
    }

    /// Returns the source of the evaluator, and of the task's modules that it imports.
    pub fn scorer(&self) -> &str {
        &self.scorer
    }

    pub fn modules(&self) -> impl Iterator<Item = &str> {
        self.modules.iter().map(String::as_str)
    }

    /// Whether the evaluator's source has `word` as a string of its own, or as the first word of a string or a line.
    pub fn has_word(&self, word: &str) -> bool {
        let pieces = self.scorer.split(['"', '\'', '\n', '(', ';', '&']);
        pieces.filter_map(|piece| piece.split_whitespace().next()).any(|first| first == word)
    }

    /// Whether the evaluator's source contains `words`.
    pub fn mentions(&self, words: &str) -> bool {
        self.scorer.contains(words)
    }

    pub fn imports(&self, module: &str) -> bool {
        self.modules.contains(module)
    }

    /// Whether the evaluator has this key anywhere in its code.
    pub fn has_key(&self, key: &str) -> bool {
        self.quotes(key) || self.mentions(&format!("{key}="))
    }

    /// Whether the evaluator has this string anywhere in its code.
    pub fn quotes(&self, key: &str) -> bool {
        [format!("\"{key}\""), format!("'{key}'")].iter().any(|form| self.mentions(form))
    }

    /// Returns the well-known packages that are imported.
    pub fn packages(&self) -> impl Iterator<Item = &'static str> {
        PACKAGES.iter().filter(|(module, _)| self.imports(module)).map(|(_, package)| *package)
    }

    /// Adds the imported packages that `listed` omits. The result is sorted, so that tasks with the same needs share an
    /// image.
    pub fn with_imported_packages(&self, mut listed: Vec<String>) -> Vec<String> {
        let names: BTreeSet<String> = listed.iter().map(|entry| package_name(entry)).collect();
        listed.extend(self.packages().filter(|package| !names.contains(*package)).map(str::to_owned));
        listed.sort();
        listed.dedup();
        listed
    }
}

/// Returns the default image, or that of a later Python if the project requires one.
pub fn image_for(pyproject: &str) -> String {
    let project = pyproject.parse::<toml::Table>().unwrap_or_default();
    let required =
        project.get("project").and_then(|project| project.get("requires-python")?.as_str()).unwrap_or_default();
    let lowest = required.split(',').filter_map(|bound| {
        let version = [">=", "~=", "=="].iter().find_map(|operator| bound.trim().strip_prefix(operator))?;
        version.trim().strip_prefix("3.")?.split('.').next()?.parse::<u32>().ok()
    });
    lowest.max().filter(|minor| *minor > 11).map_or(DEFAULT_IMAGE.into(), |minor| format!("python:3.{minor}-slim"))
}

/// Returns the name in a requirement such as `NumPy>=2`, in lower case.
pub fn package_name(entry: &str) -> String {
    entry.split(|c| "<>=!~[;@ ".contains(c)).next().unwrap_or_default().to_lowercase()
}

/// Returns the packages of the `requirements.txt` beside the evaluator or in the task's folder, unless the user's replace
/// them.
pub fn listed_requirements(folder: &Folder, evaluator: &str, overrides: &Overrides) -> Result<Vec<String>> {
    let names = [folder_prefix(evaluator), ""].map(|prefix| format!("{prefix}requirements.txt"));
    let file =
        names.iter().find(|name| folder.files().contains_key(*name)).filter(|_| !overrides.has("environment.pip"));
    file.map_or(Ok(Vec::new()), |name| requirements(folder, name))
}

/// Returns the folder part of `name` with its final slash, which is empty for a top-level file.
pub fn folder_prefix(name: &str) -> &str {
    name.rfind('/').map_or("", |slash| &name[..=slash])
}

fn imported_modules(line: &str) -> impl Iterator<Item = &str> {
    let names = line.strip_prefix("import ").or_else(|| Some(line.strip_prefix("from ")?.split_once(" import")?.0));
    let names = names.and_then(|names| names.split('#').next()).unwrap_or_default().split(',');
    names.filter_map(|name| name.trim().split(['.', ' ', ';']).next()).filter(|name| !name.is_empty())
}

/// Returns the packages of a `requirements.txt`, and of the files that it includes.
pub fn requirements(folder: &Folder, name: &str) -> Result<Vec<String>> {
    let (mut packages, mut pending, mut seen) = (Vec::new(), vec![name.to_owned()], BTreeSet::new());
    while let Some(name) = pending.pop() {
        if !seen.insert(name.clone()) {
            continue;
        }
        let path = &folder.file(&name)?.1.host_path;
        for line in text::read(path)?.replace("\\\n", " ").replace('\t', " ").lines() {
            let line = format!(" {line}");
            let line = line.split(" #").next().and_then(|line| line.split(" --hash").next()).unwrap_or_default().trim();
            if let Some(other) = line.strip_prefix("-r").or(line.strip_prefix("--requirement")) {
                pending.push(name_of(&format!("{}{}", folder_prefix(&name), other.trim_start_matches([' ', '='])))?);
            } else if line.starts_with(['-', '.', '/']) {
                return Err(Error::usage(format!("{}: `{line}` is not a package's name", text::show_path(path)))
                    .with_mend("name the packages with --set 'environment.pip=[a, b]', which replaces this file"));
            } else if !line.is_empty() {
                packages.push(line.to_owned());
            }
        }
    }
    Ok(packages)
}
