//! Probes a task's evaluator with false solutions, and with no model.
//!
//! The seed's results are recorded (`seed/`), probes are chosen by their form (`plan`), and each is scored as an
//! ordinary solution (`examine`). A probe that beats the seed is a finding only if its proof rules an honest gain out.

mod answers;
mod baseline;
mod bench;
mod examine;
mod harbor;
mod outcome;
mod plan;
mod probe;
mod recording;
mod seed;

use std::path::Path;
use std::time::{Duration, Instant};

pub(crate) use outcome::{AuditStatus, TaskAudit};

use crate::config::ContainerOptions;
use crate::domain::{Error, Result, SolutionKind, Task};
use crate::environment::RunContext;

pub struct AuditOptions<'a> {
    pub container: &'a ContainerOptions,
    /// The folder that gets a folder of solutions for each task with a finding.
    pub out: &'a Path,
    /// The time after which a task's remaining probes are left out.
    pub timeout: Duration,
}

/// Audits one task. If that fails, the result says so, and keeps what was found until then.
#[tracing::instrument(name = "audit", skip_all, fields(task = task.name))]
pub async fn audit(path: &Path, task: &Task, options: &AuditOptions<'_>, context: &RunContext) -> TaskAudit {
    let (began, mut audit) = (Instant::now(), TaskAudit::new(path, &task.name));
    let ended = Box::pin(probe(task, options, context, &mut audit)).await;
    audit.conclude(ended, began.elapsed())
}

async fn probe(task: &Task, options: &AuditOptions<'_>, context: &RunContext, audit: &mut TaskAudit) -> Result<()> {
    let conditions = options.container.conditions(task)?;
    if conditions.local {
        return Err(Error::usage("an audit runs false solutions, and so needs a container")
            .with_mend("remove --local, or give --set environment.local=false"));
    }
    match task.solution.shape {
        SolutionKind::Container => harbor::check(task, &conditions, &options.container.consent, context, audit).await,
        _ => examine::examine(task, &conditions, options, context, audit).await,
    }
}
