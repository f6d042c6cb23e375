//! Finds the files that `protected` names, and the paths from which another file could take their place.

use std::collections::{BTreeMap, BTreeSet};

use globset::{GlobBuilder, GlobSet};

use super::folder::name_of;
use crate::domain::repository::parents;
use crate::domain::{Error, Protection, Result, text, wire};

/// The names of a makefile, in the order in which make looks for them.
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// The files that Python or pytest reads unasked, in a test's folder or above it.
const PYTHON_HOOKS: [&str; 7] =
    ["conftest.py", "sitecustomize.py", "usercustomize.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"];
/// The files that may hold pytest's settings among others. One that the seed has is protected only if it is named.
const PYTHON_SETTINGS: [&str; 3] = ["pyproject.toml", "setup.cfg", "tox.ini"];
/// The settings with which a tool would run another program in place of a manifest's, by that manifest.
const TOOL_SETTINGS: [(&str, &str); 3] = [("Cargo.toml", ".cargo"), ("package.json", ".npmrc"), ("go.mod", "go.work")];
/// The modules of Python's library and of its test runners, which a file of the same name would replace.
const PYTHON_MODULES: &str = include_str!("protected/python-modules.txt");

/// The names of a seed's files, each with its target if it is a link.
pub type SeedNames<'a> = BTreeMap<&'a str, Option<String>>;

/// Checks one entry of `protected`, and returns it in its normal form.
pub fn pattern(entry: &str, seed: &SeedNames) -> Result<String> {
    let outside = |_| {
        Error::usage(format!("`{entry}` names nothing within the solution")).with_mend("give a path from its folder")
    };
    let pattern = name_of(entry).map_err(outside)?;
    let globs = compile(std::slice::from_ref(&pattern));
    let paths = || seed.keys().flat_map(|name| parents(name).chain([*name]));
    if paths().any(|path| path == pattern || globs.is_match(path)) {
        return Ok(pattern);
    }
    let help = match text::nearest(&text::head(&pattern, 256), paths().collect::<BTreeSet<_>>()) {
        Some(suggestion) => format!("did you mean `{suggestion}`?"),
        None => "give a path from the solution's folder; in a repository, commit the file first".into(),
    };
    Err(Error::usage(format!("the seed has no `{pattern}`")).with_mend(help))
}

fn compile(patterns: &[String]) -> GlobSet {
    // What is not a well-formed glob may still be a file's name.
    GlobSet::new(patterns.iter().flat_map(|pattern| GlobBuilder::new(pattern).literal_separator(true).build()))
        .unwrap_or_default()
}

/// Returns all that `patterns` protect. `python_path` is the task's `PYTHONPATH`.
pub fn resolve(patterns: Vec<String>, seed: &SeedNames, python_path: &str) -> Protection {
    let globs = compile(&patterns);
    let all: BTreeSet<&str> = seed.keys().flat_map(|name| parents(name).chain([*name])).collect();
    let is_named = |path: &&str| patterns.iter().any(|pattern| pattern == path) || globs.is_match(path);
    let mut paths: BTreeSet<&str> = all.iter().copied().filter(is_named).collect();
    let mut reserved = BTreeSet::new();
    // What is protected for another file's sake can be a link, or have rivals, in its turn.
    loop {
        let files = seed.iter().filter(|(name, _)| parents(name).chain([**name]).any(|path| paths.contains(path)));
        let files: Vec<_> = files.collect();
        let targets = files.iter().filter_map(|(name, target)| name_of(&beside(name, target.as_ref()?)).ok());
        // A link on the way to a target is the last part of it that the seed has.
        let targets = targets.filter_map(|target| match all.get(&*target) {
            Some(target) => Some(*target),
            None => parents(&target).find_map(|parent| seed.get_key_value(parent)).map(|(link, _)| *link),
        });
        let mut more: BTreeSet<&str> = targets.collect();
        for rival in rivals(files.iter().map(|(name, _)| **name), python_path) {
            match all.get(&*rival) {
                Some(path) => drop(more.insert(path)),
                None => drop(reserved.insert(rival)),
            }
        }
        if more.is_subset(&paths) {
            let protected: Vec<&str> = files.iter().map(|(name, _)| **name).collect();
            reserved.extend(python_rivals(&protected, seed, &paths, python_path));
            break;
        }
        paths.extend(more);
    }
    let is_topmost = |path: &str| !parents(path).any(|parent| paths.contains(parent));
    reserved.retain(|path| is_topmost(path));
    let paths = paths.iter().filter(|path| is_topmost(path)).map(|path| (*path).to_owned()).collect();
    Protection { patterns, globs, paths, reserved }
}

/// Returns the path of `other` in the folder of the file `name`.
fn beside(name: &str, other: &str) -> String {
    match name.rsplit_once('/') {
        Some((folder, _)) if !other.starts_with('/') => format!("{folder}/{other}"),
        _ => other.to_owned(),
    }
}

/// Returns the paths that a tool reads ahead of these files, or along with them.
fn rivals<'a>(files: impl Iterator<Item = &'a str> + Clone, python_path: &str) -> BTreeSet<String> {
    let mut rivals = BTreeSet::new();
    for name in files.clone() {
        let file = name.rsplit('/').next().unwrap_or_default();
        let earlier = MAKEFILES.iter().position(|known| *known == file).map_or(&[][..], |at| &MAKEFILES[..at]);
        let settings = TOOL_SETTINGS.iter().filter(|(manifest, _)| *manifest == file).map(|(_, settings)| settings);
        rivals.extend(earlier.iter().chain(settings).map(|other| beside(name, other)));
    }
    let folders = python_folders(files, python_path);
    rivals.extend(folders.iter().flat_map(|folder| PYTHON_HOOKS.map(|hook| format!("{folder}{hook}"))));
    rivals
}

/// Returns the prefixes of the folders from which Python may import while it runs one of `files`.
fn python_folders<'a>(files: impl Iterator<Item = &'a str>, python_path: &str) -> BTreeSet<String> {
    let scripts: Vec<_> = files.filter(|name| name.ends_with(".py")).collect();
    let searched = python_path.split(':').filter_map(|folder| name_of(folder).ok());
    let folders = scripts.iter().flat_map(|name| parents(name)).map(str::to_owned).chain(searched);
    folders.map(|folder| folder + "/").chain([String::new()]).filter(|_| !scripts.is_empty()).collect()
}

/// Returns the paths at which a new Python module, or new settings, would change what the `protected` files do.
fn python_rivals(protected: &[&str], seed: &SeedNames, paths: &BTreeSet<&str>, python_path: &str) -> BTreeSet<String> {
    let module_of = |name: &'_ str| {
        let module = wire::python_module(name)?;
        Some(module.strip_suffix("/__init__").unwrap_or(module).to_owned())
    };
    let is_protected = |name: &str| parents(name).chain([name]).any(|path| paths.contains(path));
    let editable: BTreeSet<_> =
        seed.keys().filter(|name| !is_protected(name)).filter_map(|name| module_of(name)).collect();
    let scripts = || protected.iter().copied().filter(|name| name.ends_with(".py"));
    // A protected script, or folder of scripts, is itself a module that another form could replace.
    let own = scripts().flat_map(|name| parents(name).chain(wire::python_module(name))).map(str::to_owned);
    let mut modules: BTreeSet<_> =
        own.filter(|module| is_protected(module) || is_protected(&format!("{module}.py"))).collect();
    let mut rivals = BTreeSet::new();
    for folder in python_folders(scripts(), python_path) {
        rivals.extend(
            PYTHON_SETTINGS
                .map(|file| format!("{folder}{file}"))
                .into_iter()
                .filter(|path| !seed.contains_key(&**path)),
        );
        // The modules of a package have its name before theirs, and so replace nothing.
        if folder.is_empty() || !seed.contains_key(&*format!("{folder}__init__.py")) {
            modules.extend(PYTHON_MODULES.split_whitespace().map(|module| format!("{folder}{module}")));
        }
    }
    rivals.extend(modules.difference(&editable).map(|module| format!("{module}.py")));
    rivals
}

#[cfg(test)]
mod tests {
    use super::*;

    fn protect(patterns: &[&str], files: &[&'static str]) -> Protection {
        let entry =
            |file: &&'static str| file.split_once(" -> ").map_or((*file, None), |(name, to)| (name, Some(to.into())));
        let seed = files.iter().map(entry).collect();
        resolve(patterns.iter().map(|entry| pattern(entry, &seed).unwrap()).collect(), &seed, "src")
    }

    #[track_caller]
    fn assert_covers(protection: &Protection, covered: &[&str], free: &[&str]) {
        for name in covered.iter().chain(free) {
            assert_eq!(protection.covers(name), covered.contains(name), "{name}");
        }
    }

    #[test]
    fn a_folder_covers_new_files_and_its_parents_stay_folders() {
        let protection = protect(&["./a/tests/", "*.sh"], &["a/tests/x", "a/y", "run.sh", "b/other.sh"]);
        assert_covers(
            &protection,
            &["a/tests/x", "a/tests/new", "a/tests", "a", "new.sh"],
            &["a/y", "a/tests2", "b/other.sh"],
        );
        assert_eq!(Vec::from_iter(&protection.paths), ["a/tests", "run.sh"]);
    }

    #[test]
    fn what_a_protected_link_leads_to_is_protected() {
        let files = ["bench -> tools/link", "tools/link -> ../real/run", "real/run", "real/other", "out -> /etc"];
        assert_covers(&protect(&["bench", "out"], &files), &["tools/link", "real/run"], &["real/other", "etc"]);
    }

    #[test]
    fn what_a_tool_would_read_first_is_covered() {
        let protection = protect(&["Makefile", "Cargo.toml"], &["Makefile", "Cargo.toml", "a/Makefile"]);
        assert_covers(
            &protection,
            &["GNUmakefile", "makefile", ".cargo/config.toml"],
            &["a/GNUmakefile", "conftest.py"],
        );
    }

    #[test]
    fn no_new_module_replaces_one_that_a_protected_script_may_import() {
        let files = ["tests/test_a.py", "bench.py", "conftest.py", "queue.py", "pyproject.toml", "src/a/__init__.py"];
        let covered = [
            "conftest.py",
            "sitecustomize.py",
            "src/sitecustomize/__init__.py",
            "pytest.py",
            "json/__init__.py",
            "time.cpython-311-x86_64-linux-gnu.so",
            "bench/__init__.py",
            "tests.py",
            "tox.ini",
        ];
        let free = ["queue.py", "pyproject.toml", "fast.py", "src/a/json.py", "json/data.txt", "json.c", "base64"];
        assert_covers(&protect(&["tests", "bench.py"], &files), &covered, &free);
    }

    #[test]
    fn a_pattern_that_matches_nothing_is_refused() {
        let seed = [("tests/a", None)].into();
        assert_eq!(pattern("tsets", &seed).unwrap_err().mend(), Some("did you mean `tests`?"));
        assert!(["*.py", "../tests", "/tests", "."].iter().all(|entry| pattern(entry, &seed).is_err()));
    }
}
