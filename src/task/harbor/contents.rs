//! What a Harbor task's files say, besides its manifest.

use std::collections::BTreeSet;

use globset::{GlobBuilder, GlobMatcher};

use crate::domain::{Error, Result, TaskFile};
use crate::task::folder::{Folder, parents};
use crate::task::{hash, text};

const IGNORE_FILE: &str = ".harborignore";
const PACKAGE_MANAGERS: [&str; 6] = ["apt-get", "apt", "apk", "dnf", "yum", "microdnf"];

/// Without the canary comments at its top, which mark the file for those who filter training data.
pub fn instruction(folder: &Folder) -> Result<String> {
    let whole = text::read(&folder.file("instruction.md")?.1.host_path)?;
    let is_canary = |line: &&str| {
        let line = line.trim().to_lowercase();
        line.contains("canary") && (line.starts_with('#') || (line.starts_with("<!--") && line.ends_with("-->")))
    };
    match whole.lines().skip_while(is_canary).collect::<Vec<_>>().join("\n").trim() {
        "" => Err(Error::usage("instruction.md is empty").with_mend("say there what the agent is to do")),
        instruction => Ok(instruction.to_owned()),
    }
}

/// Only `environment/` is open, to the image's builder.
pub fn files(folder: &Folder) -> Result<Vec<TaskFile>> {
    let ignores = ignores(folder)?;
    let is_ignored = |name: &str| {
        let is_match = |path: &str, is_folder: bool| {
            let last = ignores.iter().rfind(|rule| (is_folder || !rule.only_folders) && rule.glob.is_match(path));
            last.is_some_and(|rule| !rule.keeps)
        };
        parents(name).any(|parent| is_match(parent, true)) || is_match(name, false)
    };
    let files = hash::files(folder, &BTreeSet::new(), &BTreeSet::new())?.into_iter();
    let files = files.map(|file| TaskFile { private: !file.name.starts_with("environment/"), ..file });
    Ok(files.filter(|file| !(file.private && is_ignored(&file.name))).collect())
}

/// A line of an ignore file, in git's syntax.
struct Ignore {
    glob: GlobMatcher,
    keeps: bool,
    only_folders: bool,
}

fn ignores(folder: &Folder) -> Result<Vec<Ignore>> {
    let Some(listed) = folder.files().get(IGNORE_FILE) else { return Ok(Vec::new()) };
    let read = |line: &str| {
        let pattern = line.trim_start_matches('!').trim_end_matches('/');
        let anywhere = if pattern.contains('/') { "" } else { "**/" };
        let glob = GlobBuilder::new(&format!("{anywhere}{}", pattern.trim_start_matches('/')))
            .literal_separator(true)
            .build()
            .map_err(|error| Error::usage(format!("{IGNORE_FILE}: {error}")))?;
        Ok(Ignore { glob: glob.compile_matcher(), keeps: line.starts_with('!'), only_folders: line.ends_with('/') })
    };
    let whole = text::read(&listed.host_path)?;
    whole.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.starts_with('#')).map(read).collect()
}

/// Refuses a script that Linux cannot start, and gives the system's package manager if the script installs with it.
pub fn check_script(file: &TaskFile) -> Result<Option<&'static str>> {
    let bytes = text::read_bytes(&file.host_path, text::MAX_BYTES * 16)?;
    let script = String::from_utf8_lossy(&bytes);
    let has_mark = script.starts_with('\u{feff}') || bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    if has_mark || script.split('\n').next().is_some_and(|first| first.ends_with('\r')) {
        return Err(Error::usage(format!(
            "{} has Windows line ends or a byte order mark, so it cannot run",
            file.name
        ))
        .with_mend("save it as plain UTF-8 with LF line ends"));
    }
    let installs = |line: &str| {
        let mut words = line.split([' ', '\t', ';', '&', '(']).take_while(|word| !word.starts_with('#'));
        let manager = words.find_map(|word| PACKAGE_MANAGERS.into_iter().find(|manager| *manager == word))?;
        words.any(|word| matches!(word, "install" | "add")).then_some(manager)
    };
    Ok(script.lines().find_map(installs))
}
