//! The pages that `sandbox view` serves. They show the report's model, but each holds only what its address asks for.

use std::path::Path;

pub use super::address::Address;
pub use super::read::live::relative;
use super::{read, render};
use crate::domain::{Error, Result};
use crate::leaderboard::Board;

/// The folder that is served.
pub struct Source<'a> {
    pub dir: &'a Path,
    pub with_source: bool,
}

impl Source<'_> {
    /// Returns the overview of `board`, or a list of its trials.
    pub fn board(&self, board: &Board, address: &Address) -> Result<String> {
        let title = read::title(&[self.dir.to_owned()]);
        Ok(match address {
            Address::Trials(filter) => render::live::trials(&title, &read::live::trials(self.dir, board, filter)),
            _ => render::live::overview(&title, &read::live::overview(self.dir, board)?),
        })
    }

    /// Returns the page of the trial in `run`.
    pub fn trial(&self, run: &Path, address: &Address) -> Result<String> {
        let address = address.trial().cloned().unwrap_or_default();
        Ok(render::live::trial(&read::live::trial(run, address, self.with_source)?))
    }
}

/// Returns a page that says why there is nothing to show. It gives way to the real page once there is.
pub fn problem(dir: &Path, error: &Error) -> String {
    render::live::problem(&read::title(&[dir.to_owned()]), error.cause())
}
