//! Finds the files of a task that are kept from the agent.

use std::collections::BTreeSet;
use std::path::Path;

use globset::{GlobBuilder, GlobSet};

use super::folder::{Folder, name_of, parents};
use super::manifest::{OneOrMany, ScorerKeys};
use super::mounts;
use crate::domain::{Error, Result};

/// Returns the real paths of the files that `entry` (a file, a folder or a glob) names, so that a link to one is
/// private too. `needed` lists the files and folders that cannot be private, each with its role.
pub fn files_of<'a>(entry: &str, folder: &'a Folder, needed: &[(&str, String)]) -> Result<BTreeSet<&'a Path>> {
    let pattern = name_of(entry)?;
    // What is not a well-formed glob may still be a file's name.
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
    let globs = glob.and_then(|glob| GlobSet::new([glob])).unwrap_or_default();
    let matches = |name: &str| name == pattern || globs.is_match(name);
    let hidden: BTreeSet<&Path> = folder
        .files()
        .iter()
        .filter(|(name, _)| matches(name) || parents(name).any(matches))
        .map(|(_, listed)| listed.host_path.as_path())
        .collect();
    if hidden.is_empty() {
        return Err(folder.missing(&pattern));
    }
    for (role, name) in needed {
        let mut files = folder.files().get(name).into_iter().chain(folder.below(name).map(|(_, listed)| listed));
        if files.any(|listed| hidden.contains(listed.host_path.as_path())) {
            return Err(Error::usage(format!("`{entry}` covers {role} `{name}`, which the agent's container needs"))
                .with_mend("name only the data that is to be held back"));
        }
    }
    Ok(hidden)
}

/// Drops each entry of `private` and `mounts` that names nothing in `folder`. The others still hold files back.
pub fn drop_absent(keys: &mut ScorerKeys, folder: &Folder) {
    let is_there = |entry: &str| name_of(entry).is_err() || files_of(entry, folder, &[]).is_ok();
    let retain = |list: &mut Option<OneOrMany>, is_kept: &dyn Fn(&str) -> bool| {
        let kept = list.iter().flat_map(OneOrMany::as_slice).filter(|entry| is_kept(entry));
        *list = Some(kept.cloned().collect()).filter(|kept: &Vec<_>| !kept.is_empty()).map(OneOrMany::Many);
    };
    retain(&mut keys.private, &is_there);
    retain(&mut keys.mounts, &|line| mounts::split(line).ok().is_none_or(|(source, _)| is_there(source)));
}
