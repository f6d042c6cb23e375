//! `sandbox show`.

use std::path::PathBuf;

use super::narrative;
use super::terminal::Terminal;
use crate::domain::Result;
use crate::record::{self, Summary};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run directory
    dir: PathBuf,
}

pub fn execute(arguments: &Arguments, terminal: &Terminal) -> Result<u8> {
    let summary = Summary::of(&arguments.dir, &record::read_state(&arguments.dir)?);
    terminal.result(&summary, || narrative::closing(&summary));
    Ok(0)
}
