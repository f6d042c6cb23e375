//! Makes the repository that the agent works in. It has one commit, and nothing of the user's history or settings.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use super::git::{Git, Objects};
use super::patch::quote;
use crate::domain::{Context, FileMode, Repository, Result};

const BRANCH: &str = "refs/heads/main";

/// Writes the seed and its `.git` into `folder`, which is empty, and which no agent can reach yet.
pub fn check_out(repository: &Repository, folder: &Path) -> Result<()> {
    let git = |arguments: &[&str]| {
        Git::new(folder, arguments).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1")
    };
    git(&["init", "--quiet", "--template="]).bytes()?;
    git(&["symbolic-ref", "HEAD", BRANCH]).bytes()?;
    // The last setting keeps git's housekeeping from running beside a timed scoring.
    for (key, value) in [("user.name", "agent"), ("user.email", "agent@sandbox.invalid"), ("gc.auto", "0")] {
        git(&["config", key, value]).bytes()?;
    }
    git(&["-c", "pack.compression=1", "fast-import", "--quiet", "--done", "--depth=0"]).feed(|input| {
        let (mut input, mut objects) = (BufWriter::new(input), Objects::of(&repository.base.folder));
        write!(input, "commit {BRANCH}\ncommitter sandbox <sandbox@sandbox.invalid> 1577836800 +0000\ndata 5\nSeed\n")?;
        for (name, file) in &repository.files {
            let bytes = objects.read(file).map_err(io::Error::other)?;
            write_file(&folder.join(name), file.mode, &bytes)
                .map_err(|error| io::Error::other(format!("cannot write {name}: {error}")))?;
            write!(input, "M {} inline {}\ndata {}\n", file.mode, quote(name), bytes.len())?;
            input.write_all(&bytes)?;
        }
        input.write_all(b"\ndone\n").and_then(|()| input.flush())
    })?;
    git(&["read-tree", BRANCH]).bytes()?;
    // Git has no exact form for the rules further up, so the agent's gets those that hold at any depth.
    let rules = repository.outer_ignores.iter().flat_map(|(_, rules)| rules.lines());
    let rules: String =
        rules.filter(|rule| !rule.trim_end_matches('/').contains('/')).flat_map(|rule| [rule, "\n"]).collect();
    let info = folder.join(".git/info");
    fs::create_dir_all(&info)
        .and_then(|()| fs::write(info.join("exclude"), rules))
        .or_environment(|| "cannot write .git")
}

fn write_file(path: &Path, mode: FileMode, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match mode {
        FileMode::Link => symlink(OsStr::from_bytes(bytes), path),
        _ => OpenOptions::new().write(true).create_new(true).mode(mode.permissions()).open(path)?.write_all(bytes),
    }
}
