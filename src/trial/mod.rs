//! One trial, from its start to its end. One loop owns its state, and all that happens is an event.

pub(crate) mod agent_files;
mod attempts;
mod budgets;
mod checkpointed;
mod continuation;
mod disk;
mod harbor;
mod hints;
mod instructions;
mod kind;
mod lifecycle;
mod lineage;
mod offline;
mod recorder;
mod segment;
mod shell;
mod stop_rules;
mod supervisor;
mod target;

use std::path::{Path, PathBuf};

pub(crate) use checkpointed::confirm::conclude as confirm;
pub(crate) use harbor::missing_snapshot;
pub(crate) use hints::record_new as record_new_hints;
pub(crate) use kind::scoring_environment;
pub(crate) use lifecycle::{record_end, run as carry_out};
pub(crate) use lineage::{Source, adopt_parent};
pub(crate) use offline::{
    EntryOutcome, EntryResult, HarborTests, Offered, OfflineScorer, ScoringKind, SubmissionBoard, SubmissionWriter,
    read_solution, regrade, score, scoring_jobs, submit_all,
};
pub(crate) use recorder::{Purpose, Recorder};
pub(crate) use shell::{Console, Role, shell};
pub(crate) use stop_rules::StopRules;
pub(crate) use target::check_target;

use crate::config::TrialConfig;
use crate::domain::{Error, EventKind, Flag, Result, Status, text};
use crate::environment::RunContext;
use crate::record::{Journal, RUNS, State, Summary};

/// A stored run that has been opened again.
pub enum Reopened {
    Completed(Box<Summary>),
    Unfinished(Box<TrialConfig>, Box<Recorder>),
}

/// Opens the run in `dir` and, unless it has completed, records that it resumes as `configure` says.
pub fn reopen(
    dir: &Path,
    context: &RunContext,
    configure: impl FnOnce(&State) -> Result<TrialConfig>,
) -> Result<Reopened> {
    let journal = Journal::reopen(dir)?;
    let state = journal.state();
    if state.status() == Status::Completed {
        return Ok(Reopened::Completed(journal.republish()?.into()));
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
    Ok(Reopened::Unfinished(config.into(), recorder.into()))
}

/// Returns the directory for a run that was given no `--out`.
pub fn default_out(task_name: &str) -> PathBuf {
    let time = jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S");
    // The name is cut so that, in any script, the folder's stays within 255 bytes.
    let name: String = text::file_name(task_name).chars().take(58).collect();
    Path::new(RUNS).join(format!("{name}-{time}-{:04x}", rand::random::<u16>()))
}
