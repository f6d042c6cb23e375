//! Tasks × agents × repeats. The directory is the state, so the same sweep again does only what is missing.

mod file;
mod job;
mod keys;
mod plan;
mod scheduler;
mod standing;
mod store;

use std::path::Path;
use std::sync::Arc;

use tokio::sync::Semaphore;

pub(crate) use file::{Reader, SweepFile, schema};
pub(crate) use keys::{Keys, Overrides, properties};
pub(crate) use plan::{Selection, Sweep};
pub(crate) use standing::{News, NewsSink, Standing};
pub(crate) use store::{Found, Survey, survey};

use crate::domain::Result;
use crate::trial::Hooks;

const MEMORY_FOR_A_TRIAL: u64 = 2 << 30;

pub struct Pace {
    pub jobs: usize,
    /// How often a trial that the machine or the vendor failed is resumed.
    pub retries: u32,
}

/// Does what `survey` found missing. An error means that the directory cannot be used; a trial's is in the result.
pub async fn run(
    sweep: Sweep,
    survey: Survey,
    out: &Path,
    pace: &Pace,
    hooks: &Hooks,
    news: NewsSink,
) -> Result<Standing> {
    let _attendance = crate::record::attend(out);
    let record = store::open(&sweep, &survey, out)?;
    let hooks = Hooks { scorings: Some(Arc::new(Semaphore::new(cores()))), ..hooks.clone() };
    scheduler::run(Arc::new(sweep), survey, record, out, pace, hooks, news).await
}

/// An agent mostly waits for its model, so a core serves two.
pub fn default_jobs(sweep: &Sweep) -> usize {
    let asked = sweep.pairs.iter().filter_map(|pair| pair.settings.conditions.memory).max();
    let memory = nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |machine| machine.ram_total());
    (memory / asked.unwrap_or(MEMORY_FOR_A_TRIAL)).clamp(1, 2 * cores() as u64) as usize
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, Into::into)
}
