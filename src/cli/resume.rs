//! `sandbox resume`.

use std::path::PathBuf;

use super::terminal::Terminal;
use super::{run, signals};
use crate::domain::Result;
use crate::trial::{self, Hooks, ResumeOptions};

#[derive(clap::Args)]
pub struct Arguments {
    /// The run directory
    run: PathBuf,
    #[command(flatten)]
    options: ResumeOptions,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, hooks: &Hooks) -> Result<u8> {
    signals::forward(terminal, hooks);
    Ok(run::report(&trial::resume(&arguments.run, &arguments.options, hooks).await?, terminal))
}
