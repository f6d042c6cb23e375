//! One trial, from its start to its end. One loop owns its state, and all that happens is an event.

mod attempts;
mod budgets;
mod checkpointed;
mod disk;
mod harbor;
mod instructions;
mod kind;
mod lifecycle;
mod offline;
mod recorder;
mod segment;
mod shell;
mod supervisor;

use std::path::{Path, PathBuf};

pub(crate) use offline::{HarborTests, OfflineScorer, Submission, read_solution, regrade, score, submit};
pub(crate) use shell::{Console, Role, shell};

use self::recorder::Recorder;
use crate::config::{ResumeOptions, TrialConfig};
use crate::domain::{Error, EventKind, Flag, Result, Status, text};
use crate::environment::RunContext;
use crate::record::{Journal, State, Summary};

/// Runs a new trial in `out`. An error means that there is no trial, or that its end could not be recorded. Every other
/// ending is a status in the summary.
pub async fn run(config: TrialConfig, out: &Path, context: &RunContext) -> Result<Summary> {
    let recorder = Recorder::create(&config, out, context.observer.clone())?;
    lifecycle::run(config, recorder, context).await
}

/// Continues the trial in `dir`. One that has completed is left as it is.
pub async fn resume(dir: &Path, options: &ResumeOptions, context: &RunContext) -> Result<Summary> {
    resume_with(dir, context, |state| TrialConfig::resumed(state, options)).await
}

/// Continues the trial in `dir`, for a caller that has its configuration and knows it to be this trial's.
pub async fn resume_as(config: TrialConfig, dir: &Path, context: &RunContext) -> Result<Summary> {
    let configure =
        |state: &State| Ok(TrialConfig { model: config.model.filter(|_| state.stop_reason.is_none()), ..config });
    resume_with(dir, context, configure).await
}

async fn resume_with(
    dir: &Path,
    context: &RunContext,
    configure: impl FnOnce(&State) -> Result<TrialConfig>,
) -> Result<Summary> {
    let journal = Journal::reopen(dir)?;
    let state = journal.state();
    if state.status() == Status::Completed {
        return journal.republish();
    }
    // Such a run has neither the agent's workspace nor its conversation, and may lack some of its checkpoints.
    if state.flags.contains_key(&Flag::Regraded) || state.start.settings.is_submission() {
        return Err(Error::usage("a regraded run or a submission has no agent to resume")
            .with_mend("resume the original if it is unfinished, and repeat the command that wrote this one"));
    }
    let config = configure(state)?;
    disk::check_free_space(dir)?;
    let mut recorder = Recorder::new(journal, context.observer.clone());
    recorder.emit(EventKind::Resumed {
        task_path: config.task.source.clone(),
        settings: Box::new(config.settings.clone()),
        auth_source: config.auth_source(),
    });
    lifecycle::run(config, recorder, context).await
}

/// Returns the directory for a run that was given no `--out`.
pub fn default_out(task_name: &str) -> PathBuf {
    let time = jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S");
    // The name is cut so that, in any script, the folder's stays within 255 bytes.
    let name: String = text::file_name(task_name).chars().take(58).collect();
    Path::new("runs").join(format!("{name}-{time}-{:04x}", rand::random::<u16>()))
}
