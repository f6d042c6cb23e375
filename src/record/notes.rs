//! Reads the notes that agents have left in a run directory.

use std::path::{Path, PathBuf};

use super::untrusted::read_text;
use super::{State, name};
use crate::domain::NOTES_FILE;

/// Only this much of an agent's notes is passed on.
pub const MAX_BYTES: usize = 64 << 10;

/// Returns the run directory of a team's member.
pub fn member_dir(team_dir: &Path, member: u32) -> PathBuf {
    team_dir.join(name::MEMBERS).join(member.to_string())
}

/// Returns the start of the notes of the agent in `run_dir`, if they are a regular file that holds something.
pub fn of_agent(run_dir: &Path) -> Option<String> {
    let workspace = Some(run_dir.join(name::WORKSPACE)).filter(|workspace| !workspace.is_symlink())?;
    read_text(&workspace, NOTES_FILE, MAX_BYTES).filter(|notes| !notes.trim().is_empty())
}

/// Returns the notes of a run. A team's are those of its members, each under a heading.
pub fn of_run(dir: &Path, state: &State) -> Option<String> {
    let section = |member: u32| {
        let folder = Some(member_dir(dir, member)).filter(|it| !it.ancestors().take(2).any(Path::is_symlink))?;
        Some(format!("# Member {member}\n\n{}\n", of_agent(&folder)?.trim_end()))
    };
    let members = 1..=state.start.settings.search.members.len() as u32;
    members.filter_map(section).reduce(|all, next| all + "\n" + &next).or_else(|| of_agent(dir))
}
