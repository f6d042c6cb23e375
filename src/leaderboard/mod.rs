//! Ranks the entrants of stored trials. docs/leaderboard.md has the method.

mod board;
mod cells;
mod entrants;
pub(crate) mod names;
mod pools;
mod ranking;
pub(crate) mod rows;
mod seeds;
mod shards;
mod statistics;
pub(crate) mod table;
mod trials;

use std::path::PathBuf;

pub(crate) use board::*;
pub(crate) use table::Table;

use crate::domain::Result;

#[derive(Debug, Clone, Copy, Default)]
pub struct RankingOptions {
    /// Whether to leave out each score whose isolation was weaker than sealed.
    pub require_sealed: bool,
}

/// Ranks the runs below `dirs`. It believes their summaries.
pub fn build(dirs: &[PathBuf], options: RankingOptions) -> Result<Board> {
    let mut stored = trials::read(dirs, options)?;
    let notes = [shards::join(&mut stored), entrants::tell_apart(&mut stored.trials)].concat();
    let pools = pools::divide(&stored);
    let mut board = ranking::rank(stored, pools);
    board.notes.extend(notes);
    Ok(board)
}
