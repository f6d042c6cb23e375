//! Tasks × agents × repeats. The directory is the state, so the same sweep again does only what is missing.

mod file;
mod job;
mod keys;
mod plan;
mod scheduler;
mod schema;
pub(crate) mod slurm;
mod status;
mod store;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

pub(crate) use file::{Reader, SweepFile};
pub(crate) use keys::{Keys, Overrides, properties};
pub(crate) use plan::{Selection, Sweep};
pub(crate) use schema::schema;
pub(crate) use status::{SweepEvent, SweepEventSink, SweepStatus};
pub(crate) use store::{Found, Survey, check_directory, survey};
pub(crate) use watch::Watch;

use crate::domain::Result;
use crate::environment::RunContext;
use crate::image::Exports;
use crate::record::shared::{DEFAULT_LEASE, WorkerRegistration};
use crate::runtime::{allocation, cores};

const MEMORY_FOR_A_TRIAL: u64 = 2 << 30;

pub struct Concurrency {
    pub jobs: usize,
    /// How often a trial that the machine or the vendor failed is resumed.
    pub retries: u32,
    /// How long this worker may be silent before others take over its trials.
    pub lease: Duration,
}

/// Does what `survey` found missing. An error means that the directory cannot be used; a trial's is in the result.
pub async fn run(
    sweep: Sweep,
    survey: Survey,
    out: &Path,
    pace: &Concurrency,
    context: &RunContext,
    news: SweepEventSink,
) -> Result<SweepStatus> {
    check_fit(&sweep, pace)?;
    allocation()?.divide(pace.jobs);
    let (exports, registration) = (exports(&sweep, out)?, Arc::new(WorkerRegistration::join(out, pace.lease)?));
    let record = store::open(&sweep, &survey, out, &registration)?;
    let context = RunContext { scorings: Some(Arc::new(Semaphore::new(cores()))), exports, ..context.clone() };
    scheduler::run(Arc::new(sweep), survey, record, registration, pace, context, news).await
}

/// Refuses more, or larger, containers than a scheduler's allocation holds.
pub fn check_fit(sweep: &Sweep, pace: &Concurrency) -> Result<()> {
    sweep.pairs.iter().try_for_each(|pair| allocation()?.check(pace.jobs, &pair.settings.conditions))
}

/// For workers that are yet to start: archives what is to be redone, and records the plan.
pub fn prepare_directory(sweep: &Sweep, survey: &Survey, out: &Path) -> Result<()> {
    exports(sweep, out)?;
    store::open(sweep, survey, out, &Arc::new(WorkerRegistration::join(out, DEFAULT_LEASE)?)).map(drop)
}

/// The images that `sandbox build` put in the directory, which must then be all that the sweep needs.
fn exports(sweep: &Sweep, out: &Path) -> Result<Option<Exports>> {
    let Some(exports) = Some(Exports::of(out)).filter(Exports::exist) else { return Ok(None) };
    for cell in sweep.cells().take_while(|cell| cell.repeat == 1) {
        let conditions = &sweep.pair(cell).settings.conditions;
        if !conditions.local {
            exports.find(&sweep.tasks[cell.task].value, &conditions.images)?;
        }
    }
    Ok(Some(exports))
}

/// An agent mostly waits for its model, so a core serves two.
pub fn default_jobs(sweep: &Sweep) -> Result<usize> {
    let (ours, conditions) = (allocation()?, sweep.pairs.iter().map(|pair| &pair.settings.conditions));
    let asked = conditions.clone().filter_map(|conditions| conditions.memory).max();
    let memory = ours.memory.or(nix::sys::sysinfo::sysinfo().ok().map(|machine| machine.ram_total()));
    let jobs = (memory.unwrap_or(u64::MAX) / asked.unwrap_or(MEMORY_FOR_A_TRIAL)).clamp(1, 2 * cores() as u64);
    Ok(conditions.map(|conditions| ours.most_jobs(conditions)).fold(jobs as usize, usize::min))
}
