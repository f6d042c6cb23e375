//! Makes a version of what an agent or a user offers, without its changes to what is protected.

use super::repository::patch;
use crate::domain::{Changes, Protection, Repository, Result, Solution, SolutionKind, Version};

/// A version that changes nothing protected.
#[derive(Debug, Clone)]
pub struct Admitted {
    pub version: Version,
    /// The files whose changes were dropped.
    pub dropped: Vec<String>,
}

/// Admits a version as it was stored, uploaded or read. The inner error says why it is none.
pub fn admit(solution: &Solution, version: Version) -> Result<Result<Admitted, String>> {
    match (&solution.repository, &solution.seed) {
        (Some(repository), _) => match patch::read(repository, &version)? {
            Ok(changes) => admit_changes(repository, &solution.protection, changes),
            Err(reason) => Ok(Err(reason)),
        },
        (None, Some(seed)) if solution.shape == SolutionKind::Folder && !solution.protection.paths.is_empty() => {
            let (version, dropped) = solution.protection.restore(&version, seed);
            Ok(Ok(Admitted { version, dropped }))
        }
        _ => Ok(Ok(Admitted { version, dropped: Vec::new() })),
    }
}

/// Admits the changes to a repository's seed.
pub fn admit_changes(
    repository: &Repository,
    protection: &Protection,
    mut changes: Changes,
) -> Result<Result<Admitted, String>> {
    let dropped = patch::drop_protected(repository, protection, &mut changes);
    Ok(patch::write(repository, &changes)?.map(|version| Admitted { version, dropped }))
}
