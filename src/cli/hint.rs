//! `sandbox hint` gives a trial, or a team, a message from the user.

use std::path::PathBuf;

use serde_json::json;

use super::last;
use super::terminal::Terminal;
use crate::domain::{Error, Result, Status};
use crate::record::{self, hints};

#[derive(clap::Args)]
pub struct Arguments {
    /// The directory of a running or unfinished trial, of a team, or of one of its members; or `last`
    #[arg(value_parser = last::parser())]
    run: PathBuf,
    /// What to tell the agent; the run is then flagged `hinted`, and ranked apart
    #[arg(allow_hyphen_values = true)]
    text: String,
}

pub fn execute(Arguments { run, text }: &Arguments, terminal: &Terminal) -> Result<u8> {
    let state = record::read_state(run)?;
    let has_stopped = state.stop_reason.or(state.search.decision).is_some() || state.status() == Status::Completed;
    if has_stopped || state.start.settings.is_submission() {
        return Err(Error::usage(format!("{} has finished, so no agent is there to take a hint", run.display()))
            .with_mend("start a new run with --from this one, and give that the hint"));
    }
    hints::add(run, text)?;
    let is_running = state.status() == Status::Running;
    terminal.result(&json!({"run_dir": run.to_string_lossy(), "running": is_running}), || match is_running {
        true => "The agent gets the hint with its next evaluation, or within a minute.".into(),
        false => "The agent gets the hint when the run is resumed.".into(),
    });
    Ok(0)
}
