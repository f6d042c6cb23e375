//! Says which files of the user's checkout the seed lacks.

use std::path::Path;

use super::git::Git;
use crate::domain::{Repository, Result, Task, text};
use crate::task::outputs::is_output;

/// Returns a sentence for each kind of file that the checkout has and the seed lacks.
pub fn left_out(task: &Task) -> Vec<String> {
    let Some(repository) = &task.solution.repository else { return Vec::new() };
    // The task's own files are read from the checkout.
    let own: Vec<&Path> = task.files.iter().map(|file| &*file.host_path).chain([&*task.source]).collect();
    let commit = &repository.base.commit;
    let uncommitted = match uncommitted(repository, &own) {
        Ok(names) if names.is_empty() => None,
        Ok(names) => Some(format!(
            "The seed is commit {commit:.10}, without the uncommitted changes to: {}.",
            text::some_names(&names)
        )),
        Err(error) => {
            Some(format!("The seed is commit {commit:.10}. Cannot list uncommitted changes: {}.", error.cause()))
        }
    };
    let secrets = (!repository.secrets.is_empty()).then(|| {
        format!("The seed lacks these files, which may hold keys: {}.", text::some_names(&repository.secrets))
    });
    uncommitted.into_iter().chain(secrets).collect()
}

/// Lists the files that differ from the last commit, or are new and not ignored.
pub fn uncommitted(repository: &Repository, own: &[&Path]) -> Result<Vec<String>> {
    let folder = &repository.base.folder;
    let arguments =
        ["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules", "."];
    let mut status = Git::new(folder, arguments);
    // Git would run the repository's filters on each file whose time has changed.
    let settings = Git::new(folder, ["config", "-z", "--name-only", "--list"]).line()?;
    let filters: Vec<_> = settings.split('\0').filter(|key| key.starts_with("filter.")).collect();
    for (index, key) in filters.iter().enumerate() {
        status = status.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), "");
    }
    if !filters.is_empty() {
        status = status.env("GIT_CONFIG_COUNT", filters.len().to_string());
    }
    let listing = status.line()?;
    let names = listing.split('\0').filter_map(|record| record.get(3..)?.strip_prefix(&repository.prefix));
    let is_ours = |name: &str| {
        let path = folder.join(name);
        own.contains(&&*path) || path.ancestors().take_while(|above| above != folder).any(is_output)
    };
    Ok(names.filter(|name| !is_ours(name)).map(str::to_owned).collect())
}
