//! Runs tasks × agents × repeats. The directory holds all state, so running a sweep again does only what is missing.

mod engines;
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
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

pub(crate) use engines::{EngineName, EngineShare};
pub(crate) use file::{Reader, SweepFile};
pub(crate) use keys::{Keys, Overrides, properties};
pub(crate) use plan::Sweep;
pub(crate) use schema::schema;
pub(crate) use status::{SweepEvent, SweepEventSink, SweepStatus};
pub(crate) use store::{Survey, TrialState, check_directory, survey};
pub(crate) use watch::SweepWatcher;

use self::engines::Engines;
use self::scheduler::Scheduler;
use self::worker::Worker;
use crate::domain::Result;
use crate::environment::RunContext;
use crate::image::Exports;
use crate::record::shared::{DEFAULT_LEASE, WorkerRegistration};
use crate::runtime::{Engine, allocation, cores};
use crate::trial::agent_files;

/// The memory that the default of `--jobs` assumes for a trial with no limit of its own.
const ASSUMED_TRIAL_MEMORY: u64 = 2 << 30;

/// How one worker runs its share of a sweep.
#[derive(Clone)]
pub struct Concurrency {
    /// How many jobs run at once, on all engines together.
    pub jobs: usize,
    pub engines: Vec<EngineShare>,
    /// How often a trial is resumed after a failure of the machine or the vendor.
    pub retries: u32,
    /// How long this worker may be silent before others take over its trials.
    pub lease: Duration,
}

/// Runs the trials that `survey` found missing. An error means that the directory or the allocation cannot be used; the
/// failures of trials are counted in the status.
#[tracing::instrument(name = "sweep", skip_all)]
pub async fn run(
    mut sweep: Sweep,
    survey: Survey,
    out: &Path,
    concurrency: &Concurrency,
    context: &RunContext,
    events: SweepEventSink,
) -> Result<SweepStatus> {
    check_fit(&sweep, concurrency)?;
    allocation()?.divide(concurrency.jobs);
    let exports = exports(&sweep, out)?;
    let registration = Arc::new(WorkerRegistration::join(out, concurrency.lease)?);
    let record = store::open(&sweep, &survey, &registration)?;
    // An edit to an agent's folder from here on reaches no trial.
    for own in sweep.agents.iter_mut().filter_map(|agent| agent.value.agent_files.as_mut()) {
        *own = agent_files::store_in_sweep(own, out)?;
    }
    tracing::info!(trials = survey.trials.len(), jobs = concurrency.jobs, "the sweep starts");
    let sweep = Arc::new(sweep);
    let worker = Worker {
        sweep: sweep.clone(),
        registration,
        engines: Engines::new(&concurrency.engines, &RunContext { exports, ..context.clone() }, events.clone()),
        failed_starts: Arc::new(survey.failed_starts),
        has_advanced: Arc::default(),
    };
    let scheduler = Scheduler::new(worker.clone(), sweep, &survey.trials, out, record, concurrency.clone(), events);
    let status = scheduler.run(&context.cancel).await;
    worker.engines.leave().await;
    Ok(SweepStatus { has_advanced: worker.has_advanced.load(Ordering::Relaxed), ..status? })
}

/// Refuses more containers, or larger ones, than the cluster's allocation holds.
pub fn check_fit(sweep: &Sweep, concurrency: &Concurrency) -> Result<()> {
    sweep.pairs.iter().try_for_each(|pair| allocation()?.check(concurrency.jobs, &pair.settings.conditions))
}

/// Prepares `out` for workers that start later: archives the trials to redo, and writes `sweep.json`.
pub fn prepare_directory(sweep: &Sweep, survey: &Survey, out: &Path) -> Result<()> {
    exports(sweep, out)?;
    store::open(sweep, survey, &Arc::new(WorkerRegistration::join(out, DEFAULT_LEASE)?)).map(drop)
}

/// Returns the images that `sandbox build` exported to `out`, if any. It refuses exports that lack one of the sweep's.
fn exports(sweep: &Sweep, out: &Path) -> Result<Option<Exports>> {
    let Some(exports) = Some(Exports::of(out)).filter(Exports::exist) else { return Ok(None) };
    for id in sweep.first_repeats() {
        let container = &sweep.pair(id).settings.conditions;
        if !container.local {
            exports.find(&sweep.tasks[id.task].value, &container.images)?;
        }
    }
    Ok(Some(exports))
}

/// Returns each engine's part. With none named, that is the one which the docker client would use. `jobs` is for those
/// that have no number of their own.
pub async fn share(sweep: &Sweep, named: &[EngineName], jobs: Option<usize>) -> Result<Vec<EngineShare>> {
    let containers = || sweep.pairs.iter().map(|pair| &pair.settings.conditions);
    let per_trial = containers().filter_map(|container| container.memory).max().unwrap_or(ASSUMED_TRIAL_MEMORY);
    // An agent mostly waits for its model, so each core gets two trials, as memory allows.
    let fit = |cores: usize, memory: Option<u64>| {
        (memory.unwrap_or(u64::MAX) / per_trial).clamp(1, 2 * cores as u64) as usize
    };
    if named.is_empty() && (!Engine::would_be_remote() || containers().all(|container| container.local)) {
        let allocation = allocation()?;
        let memory = allocation.memory.or(nix::sys::sysinfo::sysinfo().ok().map(|machine| machine.ram_total()));
        let most = containers().map(|container| allocation.max_jobs(container)).fold(fit(cores(), memory), usize::min);
        return Ok(vec![EngineShare { address: None, jobs: jobs.unwrap_or(most), cores: cores() }]);
    }
    let mut named: Vec<_> = named.iter().map(|name| (Some(name.address.clone()), name.jobs)).collect();
    named.extend(named.is_empty().then_some((None, None)));
    let shares = named.into_iter().map(|(address, own)| async move {
        let engine = Engine::connect(address.as_deref()).await?;
        let facts = engine.facts().await?;
        let cores = facts.cores.unwrap_or(1).max(1) as usize;
        Ok(EngineShare { jobs: own.or(jobs).unwrap_or(fit(cores, facts.memory)), cores, address })
    });
    futures::future::try_join_all(shares).await
}
