//! Reads a Harbor task's files other than its manifest.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use walkdir::WalkDir;

use crate::domain::harbor::Unlisted;
use crate::domain::{Context, Error, Result, TaskFile};
use crate::task::folder::{Folder, check_limits, is_always_skipped, parents};
use crate::task::{hash, text};

const IGNORE_FILE: &str = ".harborignore";
const PACKAGE_MANAGERS: [&str; 6] = ["apt-get", "apt", "apk", "dnf", "yum", "microdnf"];

/// Reads an instruction without the canary comments at its top, which mark the file for those who filter training
/// data.
pub fn instruction(folder: &Folder, name: &str) -> Result<String> {
    let whole = text::read(&folder.file(name)?.1.host_path)?;
    let is_canary = |line: &&str| {
        let line = line.trim().to_lowercase();
        line.contains("canary") && (line.starts_with('#') || (line.starts_with("<!--") && line.ends_with("-->")))
    };
    match whole.lines().skip_while(is_canary).collect::<Vec<_>>().join("\n").trim() {
        "" => Err(Error::usage(format!("{name} is empty")).with_mend("say there what the agent is to do")),
        instruction => Ok(instruction.to_owned()),
    }
}

/// Returns the task's files, without those that `.harborignore` names. All are private except `environment/`, which the
/// image's builder needs.
pub fn files(folder: &Folder) -> Result<Vec<TaskFile>> {
    let rules = ignore_rules(folder)?;
    // As in git, no rule brings back a file whose folder is ignored.
    let is_ignored = |name: &str| {
        parents(name).any(|parent| rules.matched(parent, true).is_ignore()) || rules.matched(name, false).is_ignore()
    };
    let files = hash::files(folder, &BTreeSet::new(), &BTreeSet::new())?.into_iter();
    let dockerfile = folder.files().get("environment/Dockerfile").map(|listed| text::read(&listed.host_path));
    let dockerfile = dockerfile.and_then(Result::ok).unwrap_or_default();
    let is_code = |line: &&str| !line.trim_start().starts_with('#');
    let is_named = |name: &str| dockerfile.lines().filter(is_code).any(|line| line.contains(name));
    let files = files.map(|file| {
        let within = file.name.strip_prefix("environment/");
        // Many tasks are about a project with a `.env`, so only Compose's own, beside the Dockerfile, is held back.
        let secret = file.secret && within.is_some_and(|name| !name.contains('/') && !is_named(name));
        TaskFile { private: within.is_none(), secret, ..file }
    });
    Ok(files.filter(|file| !(file.private && is_ignored(&file.name))).collect())
}

/// Returns what `environment/` holds besides the task's listed files. A task may be about a repository, or need a folder.
pub fn unlisted(folder: &Folder) -> Result<Unlisted> {
    let (mut unlisted, top) = (Unlisted::default(), folder.root().join("environment"));
    let (mut count, mut bytes) = (0, 0);
    for entry in WalkDir::new(&top).min_depth(1).sort_by_file_name().into_iter().take_while(|_| top.is_dir()) {
        let entry = entry.or_usage(|| "cannot list environment/")?;
        let (path, cannot_read) = (entry.path(), || format!("cannot read {}", text::show_path(entry.path())));
        let Some(name) = path.strip_prefix(folder.root()).ok().and_then(Path::to_str) else { continue };
        if entry.file_type().is_dir() && path.read_dir().or_usage(cannot_read)?.next().is_none() {
            unlisted.folders.push(name.to_owned());
        } else if entry.file_type().is_file() && name.split('/').any(is_always_skipped) && !name.ends_with(".DS_Store")
        {
            let metadata = entry.metadata().or_usage(cannot_read)?;
            (count, bytes) = (count + 1, bytes + metadata.len());
            check_limits(&top, count, bytes)?;
            unlisted.files.push(TaskFile {
                name: name.to_owned(),
                executable: metadata.mode() & 0o100 != 0,
                private: false,
                hidden: false,
                secret: false,
                sha256: hash::of_file(path).or_usage(cannot_read)?,
                host_path: path.to_owned(),
            });
        }
    }
    Ok(unlisted)
}

/// Reads the rules of `.harborignore`, which has git's syntax.
fn ignore_rules(folder: &Folder) -> Result<Gitignore> {
    let Some(listed) = folder.files().get(IGNORE_FILE) else { return Ok(Gitignore::empty()) };
    let mut builder = GitignoreBuilder::new(".");
    builder.allow_unclosed_class(false);
    for (number, line) in (1..).zip(text::read(&listed.host_path)?.lines()) {
        builder.add_line(None, line.trim_end()).or_usage(|| format!("{IGNORE_FILE}:{number}"))?;
    }
    builder.build().or_usage(|| IGNORE_FILE)
}

/// Returns the system's package manager with which a shell script installs packages, if it does.
pub fn package_manager(file: &TaskFile) -> Result<Option<&'static str>> {
    // A shell runs a script in any encoding, and only ASCII words are looked for.
    let bytes = text::read_bytes(&file.host_path, text::MAX_BYTES * 16)?;
    let script = String::from_utf8_lossy(&bytes);
    let installs = |line: &str| {
        let mut words = line.split([' ', '\t', ';', '&', '(']).take_while(|word| !word.starts_with('#'));
        let manager = words.find_map(|word| PACKAGE_MANAGERS.into_iter().find(|manager| *manager == word))?;
        words.any(|word| matches!(word, "install" | "add")).then_some(manager)
    };
    Ok(script.lines().find_map(installs))
}
