//! The files that a scoring gets for a version, and the frames that write them.

use std::sync::Arc;

use super::isolation::is_data;
use crate::container::encode_changes;
use crate::domain::repository::parents;
use crate::domain::wire::{self, Kind};
use crate::domain::{Changes, FileMode, PathMap, Repository, Result, ScorerProgram, SolutionKind, Task, Version, text};
use crate::task::{self, repository::patch};

/// The mode bits of a closed file. The scorer owns the copy, so it is the owner's rights that such a file lacks.
const CLOSED: u32 = 0o077;

pub enum Placement {
    Whole(Version),
    /// The image holds the repository's seed, so only what differs is sent.
    Changed(Arc<Repository>, Changes),
}

impl Placement {
    /// Returns the files of `version`, and the names of its protected files, which are the seed's whatever it says.
    /// The inner error says why it cannot be scored.
    pub fn of(task: &Task, version: &Version) -> Result<Result<(Self, Vec<String>), String>> {
        let Some(repository) = &task.solution.repository else {
            let admitted = task::admit(&task.solution, version.clone())?;
            return Ok(admitted.map(|admitted| (Self::Whole(admitted.version), admitted.dropped)));
        };
        Ok(patch::read(repository, version)?.and_then(|mut changes| {
            let dropped = patch::drop_protected(repository, &task.solution.protection, &mut changes);
            // Any other scorer would follow a link with its own rights.
            if task.holds_back() && !matches!(task.scorer.program, ScorerProgram::Bench(_)) {
                check_links(&changes)?;
            }
            Ok((Self::Changed(repository.clone(), changes), dropped))
        }))
    }

    /// Returns the files of the seed, or none if there is no seed.
    pub fn of_seed(task: &Task) -> Self {
        match (&task.solution.repository, &task.solution.seed) {
            (Some(repository), _) => Self::Changed(repository.clone(), Changes::new()),
            (None, Some(seed)) => Self::Whole(seed.clone()),
            (None, None) => Self::nothing(),
        }
    }

    pub fn nothing() -> Self {
        Self::Whole(Version::of_folder(Vec::new()))
    }

    /// Appends a read-only copy of the whole solution at `path`. The scorer cannot open its code if it `is_closed`.
    pub fn encode(&self, out: &mut Vec<u8>, path: &str, shape: &SolutionKind, is_closed: bool, paths: &PathMap) {
        let mode = |name: &str| 0o555 & if is_closed && !is_data(name) { CLOSED } else { 0o777 };
        match self {
            Self::Whole(version) => encode_version(out, path, shape, version, mode),
            Self::Changed(repository, changes) => {
                let payload = format!("{}\0{path}", paths.of(&repository.place_in_image()));
                wire::encode(out, Kind::Copy, mode(""), payload.as_bytes());
                encode_changes(out, path, changes, mode(""));
            }
        }
    }
}

/// Appends a version's files, each with the bits of its own mode that `mask` gives for its name.
pub fn encode_version(
    out: &mut Vec<u8>,
    path: &str,
    shape: &SolutionKind,
    version: &Version,
    mask: impl Fn(&str) -> u32,
) {
    out.reserve(version.size() as usize + 4096);
    if let SolutionKind::File { .. } = shape {
        // A solution of one file has no mode of its own, and may be a script.
        return version.files().iter().for_each(|file| wire::encode_file(out, path, mask(path), &file.bytes));
    }
    wire::encode(out, Kind::Folder, 0o755, path.as_bytes());
    for file in version.files() {
        let mode = mask(&file.name) & if file.executable { 0o755 } else { 0o644 };
        wire::encode_file(out, &format!("{path}/{}", file.name), mode, &file.bytes);
    }
}

/// Refuses a link that may lead out of the solution. A `..` after a name may, since that name can be a link too.
fn check_links(changes: &Changes) -> Result<(), String> {
    for (name, link) in changes.iter().filter_map(|(name, blob)| Some((name, blob.as_ref()?))) {
        let target = if link.mode == FileMode::Link { String::from_utf8_lossy(&link.bytes) } else { continue };
        let steps_up = target.split('/').take_while(|part| *part == "..").count();
        let goes_up_later = target.split('/').skip(steps_up).any(|part| part == "..");
        if target.starts_with('/') || goes_up_later || steps_up > parents(name).count() {
            return Err(format!("the link {} may lead out of it", text::one_line(name, 100)));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Blob;

    #[test]
    fn a_link_must_stay_within_the_solution() {
        for (target, is_kept) in
            [("b", true), ("../b/c", true), ("../../b", false), ("/eval/b", false), ("b/../..", false)]
        {
            let changes = [("a/link".into(), Some(Blob { mode: FileMode::Link, bytes: target.into() }))].into();
            assert_eq!(check_links(&changes).is_ok(), is_kept, "{target}");
        }
    }
}
