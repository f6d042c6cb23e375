//! The user's messages to a trial. Each is a file in `hints/`, which no container mounts, until the runner records it.

use std::fs;
use std::path::Path;

use jiff::Timestamp;

use super::files::publish_text;
use super::name;
use super::untrusted::read_text;
use crate::domain::{Error, Result};

const MAX_CHARACTERS: usize = 4000;
const MAX_HINTS: usize = 1000;
const SUFFIX: &str = ".txt";

/// Leaves a hint for the trial in `dir`.
pub fn add(dir: &Path, text: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::usage("the hint is blank").with_mend("write what the agent should know"));
    }
    if text.chars().count() > MAX_CHARACTERS {
        return Err(Error::usage(format!("the hint is longer than the limit of {MAX_CHARACTERS} characters")));
    }
    if names(dir).len() >= MAX_HINTS {
        return Err(Error::usage(format!("this run has had the limit of {MAX_HINTS} hints")));
    }
    let name = format!("{}-{:08x}{SUFFIX}", Timestamp::now().strftime("%Y%m%d-%H%M%S%.6f"), rand::random::<u32>());
    publish_text(&dir.join(name::HINTS).join(name), text.trim())
}

/// Returns the name and text of each hint in `dir` that is not `known`, oldest first.
pub fn read_new(dir: &Path, known: impl Fn(&str) -> bool) -> Vec<(String, String)> {
    let folder = dir.join(name::HINTS);
    let read = |name: String| Some((name.clone(), read_text(&folder, &name, 4 * MAX_CHARACTERS)?));
    names(dir).into_iter().filter(|name| !known(name)).filter_map(read).collect()
}

fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir.join(name::HINTS)).into_iter().flatten().flatten().take(MAX_HINTS);
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| name.ends_with(SUFFIX));
    names.sort();
    names
}
