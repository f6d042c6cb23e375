//! `sandbox resume`.

use std::path::PathBuf;

use super::last;
use super::terminal::Terminal;
use super::{run, signals};
use crate::config::ResumeOptions;
use crate::domain::Result;
use crate::environment::RunContext;
use crate::team;

#[derive(clap::Args)]
pub struct Arguments {
    /// The run directory, or `last`
    #[arg(value_parser = last::parser())]
    run: PathBuf,
    #[command(flatten)]
    options: ResumeOptions,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    signals::forward(terminal, context);
    Ok(run::report(&team::resume(&arguments.run, &arguments.options, context).await?, terminal))
}
