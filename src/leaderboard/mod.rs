//! Ranks the entrants of stored trials. docs/design/ranking.md has the method.

mod aligned;
mod board;
mod cells;
mod closed;
mod completeness;
mod entrants;
pub(crate) mod latex;
mod listing;
pub(crate) mod names;
mod options;
mod pools;
mod ranking;
mod references;
pub(crate) mod rows;
mod seeds;
mod selection;
mod shards;
mod statistics;
pub(crate) mod table;
mod trials;

use std::path::PathBuf;

pub(crate) use board::*;
pub(crate) use listing::{ListedRun, list};
pub(crate) use options::RankingOptions;
pub(crate) use table::Table;
pub(crate) use trials::read_summary;

use self::trials::Stored;
use crate::domain::{References, Result};
use crate::task;

/// Ranks the runs below `dirs`. It believes their summaries.
pub fn build(dirs: &[PathBuf], options: &RankingOptions) -> Result<Board> {
    let given = options.references.as_deref().map(task::references::read).transpose()?.unwrap_or_default();
    let mut stored = trials::read(dirs, options)?;
    given.check_tasks(&stored.task_names())?;
    let mut notes = [shards::join(&mut stored), entrants::tell_apart(&mut stored.trials)].concat();
    selection::apply(options, &mut stored)?;
    let public = closed::public_entries(&mut stored);
    let mut pools = pools::divide(&stored);
    notes.extend(references::apply(&mut pools, &stored, &given)?);
    let mut board = ranking::rank(stored, pools);
    board.notes.extend(notes);
    if let Some(public) = public {
        closed::add_public_results(&mut board, &rank_public(public, &given));
    }
    Ok(board)
}

/// Ranks the public entries behind a closed board. A reference that does not beat a public seed is no error there.
fn rank_public(public: Stored, given: &References) -> Board {
    let mut pools = pools::divide(&public);
    for pool in &mut pools {
        given.0.get(&pool.task.name).into_iter().for_each(|reference| pool.set_reference(reference.score));
    }
    ranking::rank(public, pools)
}
