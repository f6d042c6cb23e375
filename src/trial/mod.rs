//! One trial, from its start to its end. One loop owns its state, and all that happens is an event.

mod attempts;
mod audit;
mod bench;
mod brief;
pub(crate) mod cache;
mod checkpoints;
mod clock;
mod conditions;
mod confirm;
mod course;
mod disk;
pub(crate) mod ending;
mod fingerprint;
mod harbor;
mod images;
mod launch;
mod local;
pub(crate) mod options;
mod ownership;
mod pace;
mod pause;
mod plan;
mod plan_gate;
mod recorder;
mod regrade;
pub(crate) mod remedy;
mod requests;
mod segment;
mod shell;
mod siblings;
mod solo;
mod stage;
mod submission;
mod tools;
mod transcript;
mod watcher;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

pub(crate) use bench::Bench;
pub(crate) use conditions::{Consent, ContainerOptions};
pub(crate) use fingerprint::fingerprint;
pub(crate) use images::Images;
pub(crate) use options::{AgentOptions, ImageOptions, LimitOptions, Options, PlanOptions, ResumeOptions};
pub(crate) use plan::{ModelAccess, Plan, choose_cli, settings};
pub(crate) use regrade::regrade;
pub(crate) use remedy::WAIT_FOR_UNKNOWN_RESET;
pub(crate) use shell::{Console, Role, shell};
pub(crate) use solo::{Examiner, read_solution, score};
pub(crate) use submission::{Submission, submit};

use self::recorder::Recorder;
use crate::domain::{Event, ProgressSink, Result};
use crate::domain::{EventKind, FORMAT_VERSION, Start, Status, text};
use crate::image::Exports;
use crate::record::{Journal, State, Summary};
use crate::runtime::Engine;

/// Is shown each event, and the state after it.
pub type Observer = Arc<dyn Fn(&Event, &State) + Send + Sync>;

/// How whoever runs a trial follows it and stops it.
#[derive(Clone)]
pub struct Hooks {
    pub observer: Observer,
    pub progress: ProgressSink,
    /// End in order: stop the agent, and score what it left.
    pub stop: CancellationToken,
    /// After `stop`: wait for nothing.
    pub hurry: CancellationToken,
    /// Shared by the trials that get clones of these hooks.
    pub engine: Arc<OnceCell<Engine>>,
    /// A permit for each scoring that may run at once.
    pub scorings: Option<Arc<Semaphore>>,
    /// Where images come from, in place of a build.
    pub exports: Option<Exports>,
}

impl Default for Hooks {
    fn default() -> Self {
        let (stop, hurry, engine, scorings, exports) = Default::default();
        Self { observer: Arc::new(|_, _| {}), progress: Arc::new(drop), stop, hurry, engine, scorings, exports }
    }
}

/// An error means that there is no trial, or that its end could not be recorded. Every other ending is a status.
pub async fn run(plan: Plan, out: &Path, hooks: &Hooks) -> Result<Summary> {
    let recorder = begin(&plan, out, hooks.observer.clone())?;
    course::follow(plan, recorder, hooks).await
}

fn begin(plan: &Plan, out: &Path, observer: Observer) -> Result<Recorder> {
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
pub async fn resume(dir: &Path, options: &ResumeOptions, hooks: &Hooks) -> Result<Summary> {
    take_up(dir, hooks, |state| Plan::resumed(state, options)).await
}

/// For a caller that has the plan again, and knows it to be this trial's.
pub async fn resume_as(plan: Plan, dir: &Path, hooks: &Hooks) -> Result<Summary> {
    take_up(dir, hooks, |state| Ok(Plan { model: plan.model.filter(|_| state.stop_reason.is_none()), ..plan })).await
}

async fn take_up(dir: &Path, hooks: &Hooks, plan: impl FnOnce(&State) -> Result<Plan>) -> Result<Summary> {
    let journal = Journal::reopen(dir)?;
    if journal.state().status() == Status::Completed {
        return journal.republish();
    }
    regrade::check_resumable(journal.state())?;
    let plan = plan(journal.state())?;
    disk::check_room(dir)?;
    let mut recorder = Recorder::new(journal, hooks.observer.clone());
    let (task_path, settings) = (plan.task.source.clone(), Box::new(plan.settings.clone()));
    recorder.emit(EventKind::Resumed { task_path, settings, auth_source: plan.auth_source() });
    course::follow(plan, recorder, hooks).await
}

/// Where a run goes that was given no `--out`.
pub fn default_out(task_name: &str) -> PathBuf {
    let time = jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S");
    Path::new("runs").join(format!("{}-{time}-{:04x}", text::file_name(task_name), rand::random::<u16>()))
}
