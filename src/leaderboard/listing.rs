//! Lists stored runs under the names that a leaderboard would give them.

use std::cmp::Reverse;
use std::path::PathBuf;

use jiff::Timestamp;

use super::{entrants, read_summary};
use crate::domain::Result;
use crate::record::{Summary, find, name};

pub struct ListedRun {
    pub dir: PathBuf,
    /// The summary, or the reason why it cannot be read.
    pub summary: Result<Box<Summary>, String>,
}

impl ListedRun {
    pub fn entrant(&self) -> Option<String> {
        self.summary.as_deref().ok().map(entrants::name)
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        self.summary.as_ref().ok()?.started_at.parse().ok()
    }
}

/// Returns the runs below `dirs`, with the latest start first. It follows no link that leads out of them.
pub fn list(dirs: &[PathBuf]) -> Result<Vec<ListedRun>> {
    let read = |dir: PathBuf| {
        let summary = read_summary(&dir.join(name::SUMMARY)).map_err(|why| format!("{}: {why}", name::SUMMARY));
        ListedRun { dir, summary }
    };
    let mut runs: Vec<_> = find::find_any_within(dirs)?.runs.into_iter().map(read).collect();
    runs.sort_by_cached_key(|run| Reverse(run.started_at()));
    Ok(runs)
}
