//! Finds the files that decide what a repository's `test` and `bench` do, so that they can be protected.

use std::collections::BTreeSet;
use std::io::Read;

use super::{Tree, Wishes};
use crate::domain::repository::parents;
use crate::domain::{Error, FileMode, Result};
use crate::task::folder::name_of;
use crate::task::repository;

const SEPARATORS: &str = " \t\r\n;&|<>()'\"`=,:@{}[]";
const SCRIPT_SUFFIXES: [&str; 9] = ["sh", "bash", "py", "pl", "rb", "js", "mjs", "cjs", "mk"];
const INTERPRETED_SUFFIXES: [&str; 6] = ["py", "pl", "rb", "js", "mjs", "cjs"];
const COMPILED_SUFFIXES: [&str; 13] =
    ["c", "h", "cc", "cpp", "cxx", "hpp", "rs", "go", "java", "ts", "zig", "hs", "f90"];
/// A path with a word that starts with one of these is taken for a test's, a benchmark's, or their data's.
const CHECKING_WORDS: [&str; 9] = ["test", "bench", "perf", "check", "spec", "fixture", "expect", "golden", "conftest"];
const TEST_FOLDERS: [&str; 4] = ["tests", "test", "__tests__", "spec"];
/// The programs that find their tests themselves, each with the files that it reads to do so.
const RUNNERS: [(&[&str], &[&str]); 6] = [
    (
        &["pytest", "py.test", "tox"],
        &["**/test_*.py", "**/*_test.py", "**/conftest.py", "pyproject.toml", "setup.cfg", "tox.ini"],
    ),
    (&["unittest"], &["**/test*.py"]),
    (&["cargo"], &["**/Cargo.toml", "**/tests", "**/benches"]),
    (&["go"], &["go.mod", "**/*_test.go", "**/testdata"]),
    (
        &["npm", "npx", "yarn", "pnpm", "jest", "vitest", "mocha", "--test"],
        &["package.json", "**/*.test.*", "**/*.spec.*", "*.config.*"],
    ),
    (&["ctest"], &["**/CMakeLists.txt"]),
];

/// What the commands show.
#[derive(Default)]
pub(super) struct Found {
    pub protected: Vec<String>,
    /// The words of the commands, and of the scripts that they run.
    pub words: BTreeSet<String>,
    pub notes: Vec<String>,
}

pub(super) fn study(tree: &mut Tree, wishes: &Wishes) -> Result<Found> {
    let mut found = Found { protected: wishes.protected.clone(), ..Found::default() };
    // The scripts that `test` and `bench` run judge the solution, so they are searched in their turn.
    let (mut named, mut judging, mut searched) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (step, line) in wishes.steps.lines() {
        let words = words_of(line);
        check_scripts(tree, step, line)?;
        for path in paths_in(tree, &words, "") {
            let is_script = is_script(tree, &path)?;
            let is_input = tree.has(&path) && !has_suffix(&path, &COMPILED_SUFFIXES);
            if is_script || is_checking(&path) || (step != "build" && is_input) {
                named.push(path.clone());
            }
            judging.extend((is_script && step != "build").then_some(path));
        }
        if step != "build" {
            judging.extend(makefiles(tree, &words));
            named.extend(read_by_runners(&words));
        }
        found.words.extend(words);
    }
    judging.extend(named.iter().filter(|path| *path == "package.json").cloned());
    while let Some(script) = judging.pop() {
        if !searched.insert(script.clone()) {
            continue;
        }
        let words = words_of(&tree.text(&script)?);
        let paths = paths_in(tree, &words, parents(&script).last().unwrap_or_default());
        for path in paths.into_iter().filter(|path| is_checking(path) || path.ends_with(".mk")) {
            judging.extend(is_script(tree, &path)?.then(|| path.clone()));
            named.push(path);
        }
        // In other languages, such a word is seldom a command.
        if !has_suffix(&script, &INTERPRETED_SUFFIXES) {
            judging.extend(makefiles(tree, &words));
            named.extend(read_by_runners(&words));
            found.words.extend(words);
        }
        named.push(script);
    }
    let folders =
        TEST_FOLDERS.into_iter().filter(|folder| wishes.steps.test.is_some() && tree.repository.has_folder(folder));
    let uses_make = found.words.contains("make");
    // Folders come first, so that the files in them need no entry.
    let (folders, files): (Vec<_>, Vec<_>) =
        folders.map(String::from).chain(named).partition(|path| tree.repository.has_folder(path));
    for entry in folders.into_iter().map(|folder| folder_entry(tree, folder, uses_make)).chain(files) {
        let is_new = |name: &str| matches(&entry, name) && !found.protected.iter().any(|known| matches(known, name));
        if tree.names().any(is_new) {
            found.protected.push(entry);
        }
    }
    leave_the_program_open(tree, wishes, &mut found);
    if wishes.steps.test.is_none() {
        found.notes.push(
            "There is no --test, so any version whose bench exits with 0 is valid, even one that does nothing.".into(),
        );
    }
    Ok(found)
}

/// Takes a script out of the protected paths if the repository has no other code, and points to one that may be code.
fn leave_the_program_open(tree: &Tree, wishes: &Wishes, found: &mut Found) {
    let is_code = |name: &str| has_suffix(name, &SCRIPT_SUFFIXES) || has_suffix(name, &COMPILED_SUFFIXES);
    let has_open_code = tree
        .names()
        .any(|name| is_code(name) && !is_checking(name) && !found.protected.iter().any(|entry| matches(entry, name)));
    let may_be_program = |entry: &String| {
        tree.has(entry)
            && has_suffix(entry, &INTERPRETED_SUFFIXES)
            && !is_checking(entry)
            && !wishes.protected.contains(entry)
    };
    for script in found.protected.clone().into_iter().filter(may_be_program) {
        found.notes.push(match has_open_code {
            true => format!("If {script} is code that the agent should change, take it out of `protected`."),
            false => format!("{script} is not protected, because the repository has no other code to change."),
        });
        found.protected.retain(|entry| has_open_code || *entry != script);
    }
}

/// Refuses a script that would be missing from every scoring, or could not run there.
fn check_scripts(tree: &Tree, step: &str, line: &str) -> Result<()> {
    let refuse = |cause: String, help: String| Err(Error::usage(format!("--{step}: {cause}")).with_mend(help));
    let first = shlex::split(line).and_then(|words| words.into_iter().next()).filter(|word| word.contains('/'));
    if let Some(name) = first.and_then(|word| name_of(&word).ok())
        && tree.repository.files.get(&name).is_some_and(|file| file.mode == FileMode::Regular)
    {
        return refuse(
            format!("git tracks `{name}` as not executable"),
            format!("run `chmod +x {name}`, and commit that"),
        );
    }
    let uncommitted = repository::uncommitted(&tree.repository, &[]).unwrap_or_default();
    for name in words_of(line)
        .iter()
        .filter_map(|word| name_of(word).ok())
        .filter(|name| !tree.has(name) && uncommitted.contains(name))
    {
        let mut start = [0; 2];
        let path = tree.repository.base.folder.join(&name);
        let has_shebang = path.is_file()
            && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == *b"#!";
        if has_shebang || has_suffix(&name, &SCRIPT_SUFFIXES) {
            return refuse(format!("`{name}` is not committed, so no scoring would have it"), "commit it first".into());
        }
    }
    Ok(())
}

/// Splits a command or a script into all that may be a program's name or a path.
fn words_of(text: &str) -> Vec<String> {
    let lines = || text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let pieces = lines().flat_map(|line| line.split(|character| SEPARATORS.contains(character))).map(str::to_owned);
    let quoted = lines().flat_map(|line| shlex::split(line).unwrap_or_default()).filter(|word| word.contains(' '));
    pieces.chain(quoted).filter(|word| !word.is_empty()).collect()
}

/// Returns the words that follow one of `flags`.
fn after<'a>(words: &'a [String], flags: &'a [&str]) -> impl Iterator<Item = &'a String> {
    words.iter().zip(words.iter().skip(1)).filter(|(flag, _)| flags.contains(&flag.as_str())).map(|(_, word)| word)
}

/// Returns the tracked files and folders that `words` name: from the top, from `home`, or from where they change to.
fn paths_in(tree: &Tree, words: &[String], home: &str) -> Vec<String> {
    let folders: BTreeSet<&str> =
        [".", home].into_iter().chain(after(words, &["cd", "-C"]).map(String::as_str)).collect();
    let modules = after(words, &["-m"]).map(|module| format!("{}.py", module.replace('.', "/")));
    let targets = after(words, &["--example", "--bin"])
        .flat_map(|name| ["examples", "src/bin"].map(|folder| format!("{folder}/{name}.rs")));
    let names: Vec<String> = words.iter().cloned().chain(modules).chain(targets).collect();
    let paths = folders
        .iter()
        .flat_map(|folder| names.iter().filter_map(move |name| name_of(&format!("./{folder}/{name}")).ok()));
    paths.filter(|path| tree.has(path) || tree.repository.has_folder(path)).collect()
}

/// Returns the makefiles that `words` would have make read.
fn makefiles(tree: &Tree, words: &[String]) -> Vec<String> {
    if !words.iter().any(|word| matches!(&**word, "make" | "gmake" | "MAKE")) {
        return Vec::new();
    }
    let folders = ["."].into_iter().chain(after(words, &["cd", "-C"]).map(String::as_str));
    let usual = folders.filter_map(|folder| {
        ["GNUmakefile", "makefile", "Makefile"]
            .iter()
            .filter_map(|name| name_of(&format!("{folder}/{name}")).ok())
            .find(|path| tree.has(path))
    });
    usual.chain(after(words, &["-f"]).filter_map(|name| name_of(name).ok()).filter(|path| tree.has(path))).collect()
}

fn read_by_runners(words: &[String]) -> Vec<String> {
    let is_run = |programs: &[&str]| words.iter().any(|word| programs.contains(&word.as_str()));
    RUNNERS
        .iter()
        .filter(|(programs, _)| is_run(programs))
        .flat_map(|(_, files)| files.iter().map(|file| (*file).to_owned()))
        .collect()
}

/// Returns the entry that protects a folder. Make usually builds a compiled test beside its source, so that folder
/// stays open.
fn folder_entry(tree: &Tree, folder: String, uses_make: bool) -> String {
    let is_built_there =
        |name: &str| name.starts_with(&format!("{folder}/")) && has_suffix(name, &["c", "cc", "cpp", "cxx", "f90"]);
    if uses_make && tree.names().any(is_built_there) { format!("{folder}/**") } else { folder }
}

fn matches(entry: &str, name: &str) -> bool {
    let entry = name_of(entry).unwrap_or_default();
    let glob = entry.contains(['*', '?', '[', '{']).then(|| glob::Pattern::new(&entry).ok()).flatten();
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    parents(name)
        .chain([name])
        .any(|path| path == entry || glob.as_ref().is_some_and(|glob| glob.matches_with(path, options)))
}

fn is_script(tree: &mut Tree, path: &str) -> Result<bool> {
    let is_link = tree.repository.files.get(path).is_some_and(|file| file.mode == FileMode::Link);
    Ok(tree.has(path) && (is_link || has_suffix(path, &SCRIPT_SUFFIXES) || tree.text(path)?.starts_with("#!")))
}

fn has_suffix(name: &str, suffixes: &[&str]) -> bool {
    name.rsplit_once('.').is_some_and(|(_, suffix)| suffixes.contains(&suffix))
}

fn is_checking(path: &str) -> bool {
    let is_checking_word = |word: &str| {
        let mut rest = CHECKING_WORDS.iter().filter_map(|start| word.strip_prefix(start));
        // The endings keep out a word such as "checksum" or "spectrum".
        rest.any(|rest| ["", "s", "es", "ed", "er", "ing", "mark", "marks", "data"].contains(&rest))
    };
    path.to_lowercase().split(|character: char| !character.is_ascii_alphabetic()).any(is_checking_word)
}
