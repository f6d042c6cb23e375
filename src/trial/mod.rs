//! One trial, from its start to its end. One loop owns its state, and all that happens is an event.

mod attempts;
mod audit;
mod brief;
mod checkpoints;
mod clock;
mod confirm;
mod course;
mod disk;
pub(crate) mod ending;
mod harbor;
mod launch;
mod ownership;
mod pace;
mod pause;
mod plan_gate;
mod recorder;
mod regrade;
pub(crate) mod remedy;
mod segment;
mod shell;
mod solo;
mod stage;
mod submission;
mod tools;
mod transcript;
mod watcher;

use std::path::{Path, PathBuf};

pub(crate) use regrade::regrade;
pub(crate) use remedy::WAIT_FOR_UNKNOWN_RESET;
pub(crate) use shell::{Console, Role, shell};
pub(crate) use solo::{OfflineScorer, read_solution, score};
pub(crate) use submission::{Submission, submit};

use self::recorder::Recorder;
use crate::config::{ResumeOptions, TrialConfig};
use crate::domain::{EventKind, FORMAT_VERSION, Result, Start, Status, text};
use crate::environment::{Observer, RunContext};
use crate::record::{Journal, State, Summary};

/// An error means that there is no trial, or that its end could not be recorded. Every other ending is a status.
pub async fn run(plan: TrialConfig, out: &Path, context: &RunContext) -> Result<Summary> {
    let recorder = begin(&plan, out, context.observer.clone())?;
    course::follow(plan, recorder, context).await
}

fn begin(plan: &TrialConfig, out: &Path, observer: Observer) -> Result<Recorder> {
    disk::check_room(out)?;
    let start = Start {
        format_version: FORMAT_VERSION,
        sandbox_version: env!("CARGO_PKG_VERSION").into(),
        task: (&*plan.task).into(),
        settings: plan.settings.clone(),
        auth_source: plan.auth_source(),
        session_format: plan.model.as_ref().map(|model| model.cli.home().session_format.into()),
        entry: plan.entry.clone(),
    };
    Ok(Recorder::new(Journal::create(out, start)?, observer))
}

/// A trial that has completed is left as it is.
pub async fn resume(dir: &Path, options: &ResumeOptions, context: &RunContext) -> Result<Summary> {
    take_up(dir, context, |state| TrialConfig::resumed(state, options)).await
}

/// For a caller that has the plan again, and knows it to be this trial's.
pub async fn resume_as(plan: TrialConfig, dir: &Path, context: &RunContext) -> Result<Summary> {
    take_up(dir, context, |state| Ok(TrialConfig { model: plan.model.filter(|_| state.stop_reason.is_none()), ..plan }))
        .await
}

async fn take_up(
    dir: &Path,
    context: &RunContext,
    plan: impl FnOnce(&State) -> Result<TrialConfig>,
) -> Result<Summary> {
    let journal = Journal::reopen(dir)?;
    if journal.state().status() == Status::Completed {
        return journal.republish();
    }
    regrade::check_resumable(journal.state())?;
    let plan = plan(journal.state())?;
    disk::check_room(dir)?;
    let mut recorder = Recorder::new(journal, context.observer.clone());
    let (task_path, settings) = (plan.task.source.clone(), Box::new(plan.settings.clone()));
    recorder.emit(EventKind::Resumed { task_path, settings, auth_source: plan.auth_source() });
    course::follow(plan, recorder, context).await
}

/// Where a run goes that was given no `--out`.
pub fn default_out(task_name: &str) -> PathBuf {
    let time = jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S");
    Path::new("runs").join(format!("{}-{time}-{:04x}", text::file_name(task_name), rand::random::<u16>()))
}
