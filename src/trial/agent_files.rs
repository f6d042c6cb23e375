//! Stores an agent's own files. A sweep has one copy of them, and each of its trials has hard links to that.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::domain::{AgentFiles, Context, Error, Result, Settings, TaskFile};
use crate::record::name;
use crate::task;

/// The folder in which a sweep keeps each agent's files, below their hash.
const SWEEP_STORE: &str = ".agents";

/// Stores the files in the sweep at `out`, unless they are there, and returns that copy.
pub fn store_in_sweep(own: &AgentFiles, out: &Path) -> Result<AgentFiles> {
    store(own, &out.join(SWEEP_STORE).join(&own.sha256))
}

/// Stores the agent's files in the run at `dir`, unless they are there, and returns that copy if it has any.
pub fn store_in_run(settings: &Settings, dir: &Path) -> Result<Option<AgentFiles>> {
    settings.agent_files.as_ref().map(|own| store(own, &dir.join(name::AGENT_FILES))).transpose()
}

/// Reads the agent's files from the run at `dir`, and refuses any but those that its settings name.
pub fn read_from_run(settings: &Settings, dir: &Path) -> Result<Option<AgentFiles>> {
    // A member's files are in its team's directory.
    let own = settings.agent_files.as_ref().filter(|_| settings.search.member.is_none());
    own.map(|own| read_stored(own, &dir.join(name::AGENT_FILES))).transpose()
}

fn read_stored(own: &AgentFiles, folder: &Path) -> Result<AgentFiles> {
    let found = (!folder.is_symlink()).then(|| task::agent_files::read(folder).ok()).flatten();
    found.filter(|found| found.sha256 == own.sha256).map(|found| AgentFiles { is_stored: true, ..found }).ok_or_else(
        || {
            Error::usage(format!(
                "the agent's files in {} are missing, or are not those that were stored",
                folder.display()
            ))
            .with_mend("put them back as they were")
        },
    )
}

/// Makes `folder` a copy of the files, whole or not at all, and returns that copy.
fn store(own: &AgentFiles, folder: &Path) -> Result<AgentFiles> {
    let cannot = || format!("cannot store the agent's files in {}", folder.display());
    if own.files.is_empty() || folder.symlink_metadata().is_ok() {
        return read_stored(own, folder);
    }
    let parent = folder.with_file_name("");
    let draft =
        fs::create_dir_all(&parent).and_then(|()| tempfile::Builder::new().prefix(".draft-").tempdir_in(&parent));
    let draft = draft.or_environment(cannot)?;
    own.files.iter().try_for_each(|file| put(file, draft.path(), own.is_stored)).or_environment(cannot)?;
    read_stored(own, draft.path()).map_err(|_| {
        Error::usage("the agent's files have changed since they were read").with_mend("repeat the command")
    })?;
    // Another worker may have been first.
    fs::rename(draft.path(), folder)
        .or_else(|error| read_stored(own, folder).map(drop).or(Err(error)))
        .or_environment(cannot)?;
    let folder = folder.canonicalize().or_environment(cannot)?;
    let files = own.files.iter().map(|file| TaskFile { host_path: folder.join(&file.name), ..file.clone() });
    Ok(AgentFiles { sha256: own.sha256.clone(), files: files.collect::<Vec<_>>().into(), is_stored: true })
}

/// Puts a file below `root`, where the agent's user can read it whatever our umask is.
fn put(file: &TaskFile, root: &Path, may_link: bool) -> io::Result<()> {
    let path = root.join(&file.name);
    fs::create_dir_all(path.with_file_name(""))?;
    for folder in path.ancestors().skip(1).take_while(|folder| folder.starts_with(root)) {
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    }
    if may_link && fs::hard_link(&file.host_path, &path).is_ok() {
        return Ok(());
    }
    fs::copy(&file.host_path, &path)?;
    fs::set_permissions(&path, Permissions::from_mode(if file.executable { 0o555 } else { 0o444 }))
}
