//! Loads a task for scoring on its public data. Its hash then leaves the private data out, so that the whole task and an
//! entrant's copy of it are one task.

use std::path::Path;

use super::overrides::Overrides;
use super::{hash, load_overridden, load_with};
use crate::domain::{Error, Result, ScorerProgram, Task, TaskKeys};

/// Loads a task whose private files may be absent. If some are, it also returns the error that a whole task would get.
pub fn load(path: &Path, keys: &TaskKeys) -> Result<(Task, Option<Error>)> {
    let (mut task, absence) = match load_with(path, keys) {
        Ok(task) => (task, None),
        Err(error) => {
            let mut overrides = Overrides::parse(keys)?;
            overrides.may_lack_private = true;
            (load_overridden(path, keys, overrides)?, Some(error))
        }
    };
    task.scorer.is_seal_chosen |= seals_by_holding_back(&task) && (task.has_private_data() || absence.is_some());
    task.hash = hash_of(&task)?;
    // The private files stay listed, since that is what keeps them out of images and containers.
    task.environment.mounts.retain(|mount| !mount.scorer_only);
    Ok((task, absence))
}

/// Returns the hash that `task` would have without its private data.
pub fn hash_of(task: &Task) -> Result<String> {
    if !task.has_private_data() {
        return Ok(task.hash.clone());
    }
    let mut public = task.clone();
    public.files.retain(|file| !file.private);
    public.environment.mounts.retain(|mount| !mount.scorer_only);
    hash::of_task(&public)
}

/// Whether the task's scorer is of the kind that could open the solution, if the task held nothing back.
pub(super) fn seals_by_holding_back(task: &Task) -> bool {
    matches!(task.scorer.program, ScorerProgram::Command { .. })
}
