//! Runs a trial of one agent, or of a team.
//!
//! A team is several ordinary trials, each in a directory below `members/`. Its own directory is a run too: it holds a
//! copy of every version that a member had scored, and the one confirmation. So whatever reads a run reads a team.

mod board;
mod coordinator;
mod folder;
mod member;

use std::path::Path;

use crate::config::{ResumeOptions, TrialConfig};
use crate::domain::Result;
use crate::environment::RunContext;
use crate::record::Summary;
use crate::trial::{self, Recorder, Reopened};

/// Runs a new trial or team in `out`. An error means that there is none, or that its end could not be recorded. Every
/// other ending is a status in the summary.
pub async fn run(config: TrialConfig, out: &Path, context: &RunContext) -> Result<Summary> {
    Box::pin(trial::check_target(&config, context)).await?;
    let recorder = Recorder::create(&config, out, context.observer.clone())?;
    carry_out(config, recorder, context).await
}

/// Continues the trial or team in `dir`. One that has completed is left as it is.
pub async fn resume(dir: &Path, options: &ResumeOptions, context: &RunContext) -> Result<Summary> {
    go_on(trial::reopen(dir, context, |state| TrialConfig::resumed(state, options))?, context).await
}

/// Does the same, for a caller that has the configuration and knows it to be this run's.
pub async fn resume_as(config: TrialConfig, dir: &Path, context: &RunContext) -> Result<Summary> {
    go_on(trial::reopen(dir, context, |state| Ok(config.for_state(state)))?, context).await
}

async fn go_on(reopened: Reopened, context: &RunContext) -> Result<Summary> {
    match reopened {
        Reopened::Completed(summary) => Ok(*summary),
        Reopened::Unfinished(config, recorder) => carry_out(*config, *recorder, context).await,
    }
}

async fn carry_out(config: TrialConfig, recorder: Recorder, context: &RunContext) -> Result<Summary> {
    let agent_files = trial::agent_files::store_in_run(&config.settings, recorder.journal.dir())?;
    let context = &RunContext { agent_files, ..context.clone() };
    match config.settings.search.is_team() {
        true => Box::pin(coordinator::run(config, recorder, context)).await,
        false => Box::pin(trial::carry_out(config, recorder, context)).await,
    }
}
