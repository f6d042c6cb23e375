//! `sandbox run`.

use std::path::PathBuf;
use std::sync::Arc;

use super::last;
use super::terminal::{Terminal, plain};
use super::{narrative, signals};
use crate::config::{Options, TrialConfig};
use crate::domain::Result;
use crate::environment::RunContext;
use crate::record::{self, Summary};
use crate::trial::{self, Source};
use crate::{task, team};

#[derive(clap::Args)]
pub struct Arguments {
    /// A task's folder or manifest, in any supported format
    task: PathBuf,
    /// The run directory, which must be new or empty [default: runs/<task>-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    reading: task::TaskOptions,
    /// Start from the result of this run, with its notes, or from this solution
    #[arg(long, value_name = "RUN_OR_FILE", value_parser = last::parser(), help_heading = "Search")]
    from: Option<PathBuf>,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let task = Arc::new(arguments.reading.load(&arguments.task)?);
    let out = arguments.out.unwrap_or_else(|| trial::default_out(&task.name));
    record::check_unused(&out)?;
    let parent = arguments.from.map(|path| Source::read(&task, &path)).transpose()?;
    let mut config = TrialConfig::new(task, &arguments.options)?;
    config.settings.search.parent = parent.map(|source| source.parent);
    narrative::warn_of_left_out(&config.task, terminal);
    narrative::warn_if_local(&config.settings.conditions, terminal);
    signals::forward(terminal, context);
    Ok(report(&team::run(config, &out, context).await?, terminal))
}

/// Prints a trial's result, and returns its exit code.
pub fn report(summary: &Summary, terminal: &Terminal) -> u8 {
    match &summary.error {
        Some(error) => terminal.note(plain(format!("{}: {error}\n", summary.status))),
        None => terminal.note(""),
    }
    terminal.result(summary, || narrative::closing(&Summary { error: None, ..summary.clone() }));
    let has_patch = summary.final_checkpoint.is_some_and(|number| number > 0)
        && record::read_state(&summary.run_dir).is_ok_and(|state| state.start.task.base.is_some());
    if has_patch && summary.improvement.is_none_or(|gain| gain.significant) {
        let run = summary.run_dir.to_string_lossy();
        terminal.note(plain(format!(
            "To commit it on a new branch: sandbox apply {}",
            shlex::try_quote(&run).unwrap_or_default()
        )));
    }
    summary.status.exit_code()
}
