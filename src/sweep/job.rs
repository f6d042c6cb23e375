//! The two things that a sweep spends a job on: a task's seed, and a trial.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use tokio::sync::mpsc;

use super::plan::{Cell, Sweep};
use super::store;
use crate::config::TrialConfig;
use crate::domain::{Context, Error, Event, EventKind, Result, Status, SweepSlot, WaitCause};
use crate::environment::{Images, RunContext};
use crate::record::shared::{LeasedRunDir, WorkerRegistration};
use crate::record::sweep::SweepRecord;
use crate::record::{Journal, State, Summary};
use crate::runtime::Engine;
use crate::trial;

/// All that a job needs. Cheap to clone.
#[derive(Clone)]
pub struct Worker {
    pub sweep: Arc<Sweep>,
    pub registration: Arc<WorkerRegistration>,
    pub context: RunContext,
    /// As the survey found them.
    pub failed_starts: Arc<HashMap<Cell, u32>>,
    /// Set once something has been done that need not be done again.
    pub has_advanced: Arc<AtomicBool>,
    /// Gets an agent's number, and the model that answered it, at each trial's first turn.
    pub answers: mpsc::UnboundedSender<(usize, String)>,
}

pub enum Outcome {
    /// The task's images are ready, and its seed has a verdict.
    Prepared,
    /// The trial had completed already.
    Done,
    /// Another process has the trial.
    Claimed,
    Ended(Box<Summary>),
    /// The trial met a usage limit. With no time, asking again would itself spend what is to be spared.
    Limited(Box<Summary>, Option<Timestamp>),
    /// There is no trial, or its end could not be recorded.
    Failed(Status, Error),
}

impl Worker {
    pub fn out(&self) -> &Path {
        &self.registration.dir
    }

    /// Builds the task's images, and scores its seed unless that is on record.
    pub async fn prepare(&self, cell: Cell, has_seed_score: bool) -> Outcome {
        // A worker that comes late so loads no image for a task that others have finished.
        if has_seed_score && self.is_done(cell).unwrap_or(false) {
            return Outcome::Done;
        }
        let (task, conditions) = (&self.sweep.tasks[cell.task], &self.sweep.pair(cell).settings.conditions);
        let prepare = async {
            let Some(seed) = task.value.solution.seed.as_ref().filter(|_| !has_seed_score) else {
                return Images::prepare(&task.value, conditions, None, &self.context).await.map(drop);
            };
            let (scoring, _) = trial::score(&task.value, seed, conditions, &self.context).await?;
            let note = |record: &mut SweepRecord| {
                let known = record.tasks.get_mut(&task.folder).filter(|known| known.hash == task.value.hash);
                known.map(|known| known.seed.get_or_insert(scoring.verdict));
            };
            SweepRecord::update(self.out(), note).map(drop)
        };
        match self.context.cancel.run_until_cancelled(prepare).await {
            Some(Err(error)) => Outcome::Failed(Status::of(&error), error),
            _ => Outcome::Prepared,
        }
    }

    pub async fn trial(&self, cell: Cell, pinned_model: Option<String>) -> Outcome {
        self.try_trial(cell, pinned_model).await.unwrap_or_else(|error| Outcome::Failed(Status::of(&error), error))
    }

    async fn try_trial(&self, cell: Cell, pinned_model: Option<String>) -> Result<Outcome> {
        let path = self.sweep.path(cell);
        if self.is_done(cell).unwrap_or(false) {
            return Ok(Outcome::Done);
        }
        let Some(workplace) = LeasedRunDir::take(&self.registration, &path)? else { return Ok(Outcome::Claimed) };
        if self.is_done(cell)? {
            return Ok(Outcome::Done);
        }
        let entering = tokio::task::spawn_blocking(|| workplace.enter().map(|()| workplace));
        let workplace = entering.await.or_environment(|| "a trial was cut short")??;
        let context = self.context_for(cell);
        let give_up_when_lost = async {
            workplace.lease.lost().await;
            context.cancel.cancel();
            context.force_cancel.cancel();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = self.work(cell, pinned_model, &workplace, &context) => outcome,
            never = give_up_when_lost => never,
        };
        if workplace.leave()? { outcome } else { Ok(Outcome::Claimed) }
    }

    /// Without the lease, an error may only mean that another worker has just moved it.
    fn is_done(&self, cell: Cell) -> Result<bool> {
        let place = self.out().join(self.sweep.path(cell));
        Ok(LeasedRunDir::is_at_rest(&place) && is_completed(&self.stored(cell, &place)?))
    }

    fn stored(&self, cell: Cell, dir: &Path) -> Result<Option<State>> {
        let stored = store::stored(dir)?;
        match stored.as_ref().and_then(|state| store::change(&self.sweep, cell, state)) {
            Some((what, _)) => {
                Err(Error::usage(format!("another sweep ran {} with a change to {what}", self.sweep.path(cell))))
            }
            None => Ok(stored),
        }
    }

    async fn work(
        &self,
        cell: Cell,
        pinned_model: Option<String>,
        workplace: &LeasedRunDir,
        context: &RunContext,
    ) -> Result<Outcome> {
        let dir = workplace.dir();
        let stored = self.stored(cell, &dir)?;
        if is_completed(&stored) {
            // Its worker may have died before it had written the last files.
            return Journal::reopen(&dir)?.republish().map(|_| Outcome::Done);
        }
        // Another worker has just tried. If each did, more workers would give an agent more chances.
        if let Some(state) = stored.as_ref().filter(|state| state.status() == Status::AgentFailed)
            && self.failed_starts.get(&cell) != Some(&state.tally.segments)
        {
            return Ok(Outcome::Ended(Summary::of(&dir, state).into()));
        }
        let seconds_before = stored.as_ref().map_or(0.0, |state| state.agent_seconds);
        let keeps_its_work = self.sweep.tasks[cell.task].value.harbor().is_none();
        // It was sound when the sweep began, so what fails now is the login.
        let plan = match self.plan(cell, pinned_model) {
            Ok(plan) => plan,
            Err(error) => return Ok(Outcome::Failed(Status::AuthFailed, error)),
        };
        let summary = match stored {
            Some(state) if !state.has_lost_its_work() => Box::pin(trial::resume_as(plan, &dir, context)).await?,
            Some(_) => {
                workplace.archive()?;
                Box::pin(trial::run(plan, &dir, context)).await?
            }
            None => Box::pin(trial::run(plan, &dir, context)).await?,
        };
        if summary.status == Status::Completed || (keeps_its_work && summary.agent_seconds > seconds_before) {
            self.has_advanced.store(true, Ordering::Relaxed);
        }
        Ok(match summary.status {
            Status::UsageLimited => Outcome::Limited(summary.into(), store::stored(&dir)?.as_ref().and_then(reset)),
            _ => Outcome::Ended(summary.into()),
        })
    }

    fn plan(&self, cell: Cell, pinned_model: Option<String>) -> Result<TrialConfig> {
        let (task, agent) = (&self.sweep.tasks[cell.task].value, &self.sweep.agents[cell.agent]);
        let mut options = agent.value.clone();
        options.model = pinned_model.or(options.model);
        let mut plan = TrialConfig::new(task.clone(), &options)?;
        // A trial that waited would keep its job from another vendor's, so it ends and is resumed, if it can be.
        plan.settings.usage_policy.wait &= task.harbor().is_some();
        let fingerprint = self.sweep.pair(cell).fingerprint.clone();
        plan.entry = Some(SweepSlot { entrant: agent.name.clone(), repeat: cell.repeat, fingerprint });
        Ok(plan)
    }

    fn context_for(&self, cell: Cell) -> RunContext {
        let (answers, out) = (self.answers.clone(), self.out().to_owned());
        let observer = move |event: &Event, state: &State| match &event.kind {
            EventKind::Response(response) if response.is_turn => {
                drop(answers.send((cell.agent, response.model.clone())))
            }
            EventKind::TurnSeen => {
                drop(answers.send((cell.agent, state.start.settings.model.clone().unwrap_or_default())))
            }
            EventKind::Waiting { cause: WaitCause::UsageLimit, until, .. } => {
                let account = state.start.settings.agent.clone();
                let _ = SweepRecord::update(&out, |record| record.gates.extend([(account, *until)]));
            }
            _ => {}
        };
        let (cancel, force_cancel) = (self.context.cancel.child_token(), self.context.force_cancel.child_token());
        RunContext { observer: Arc::new(observer), cancel, force_cancel, ..self.context.clone() }
    }

    /// Whether the engine, which answered before, does so no more.
    pub async fn has_lost_engine(&self) -> bool {
        self.context.engine.initialized() && Engine::connect().await.is_err()
    }
}

fn is_completed(stored: &Option<State>) -> bool {
    stored.as_ref().is_some_and(|state| state.status() == Status::Completed)
}

fn reset(state: &State) -> Option<Timestamp> {
    let fault = state.faults.last()?;
    fault.retry_at.or_else(|| fault.http_status.and(Timestamp::now().checked_add(trial::WAIT_FOR_UNKNOWN_RESET).ok()))
}
