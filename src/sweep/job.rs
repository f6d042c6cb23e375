//! The two things that a sweep spends a job on: a task's seed, and a trial.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::mpsc;

use super::plan::{Cell, Sweep};
use super::store;
use crate::domain::{Entry, Error, Event, EventKind, Result, Status, WaitCause};
use crate::record::sweep::SweepRecord;
use crate::record::{self, State, Summary};
use crate::runtime::Engine;
use crate::trial::{self, Hooks, Images, Plan};

/// All that a job needs. Cheap to clone.
#[derive(Clone)]
pub struct Worker {
    pub sweep: Arc<Sweep>,
    pub out: Arc<PathBuf>,
    pub hooks: Hooks,
    /// Gets an agent's number, and the model that answered it, at each trial's first turn.
    pub answers: mpsc::UnboundedSender<(usize, String)>,
}

pub enum Outcome {
    /// The seed has a verdict, or the trial had completed already.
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
    /// Builds the task's images, and scores its seed unless that is on record.
    pub async fn prepare(&self, cell: Cell, has_seed_score: bool) -> Outcome {
        let (task, conditions) = (&self.sweep.tasks[cell.task], &self.sweep.pair(cell).settings.conditions);
        let prepare = async {
            let Some(seed) = task.value.solution.seed.as_ref().filter(|_| !has_seed_score) else {
                return Images::prepare(&self.hooks.engine, &task.value, conditions, None, &self.hooks.progress)
                    .await
                    .map(drop);
            };
            let (scoring, _) = trial::score(&task.value, seed, conditions, &self.hooks).await?;
            let note = |record: &mut SweepRecord| {
                let known = record.tasks.get_mut(&task.folder).filter(|known| known.hash == task.value.hash);
                known.map(|known| known.seed.get_or_insert(scoring.verdict));
            };
            SweepRecord::update(&self.out, note).map(drop)
        };
        match self.hooks.stop.run_until_cancelled(prepare).await {
            Some(Err(error)) => Outcome::Failed(Status::of(&error), error),
            _ => Outcome::Done,
        }
    }

    pub async fn trial(&self, cell: Cell, pinned_model: Option<String>) -> Outcome {
        self.try_trial(cell, pinned_model).await.unwrap_or_else(|error| Outcome::Failed(Status::of(&error), error))
    }

    async fn try_trial(&self, cell: Cell, pinned_model: Option<String>) -> Result<Outcome> {
        let path = self.sweep.path(cell);
        let Some(_claim) = record::claim(&self.out, &path)? else { return Ok(Outcome::Claimed) };
        let dir = self.out.join(&path);
        let stored = store::stored(&dir)?;
        if let Some((what, _)) = stored.as_ref().and_then(|state| store::change(&self.sweep, cell, state)) {
            return Err(Error::usage(format!("another sweep ran {path} with a change to {what}")));
        }
        if stored.as_ref().is_some_and(|state| state.status() == Status::Completed) {
            return Ok(Outcome::Done);
        }
        // It was sound when the sweep began, so what fails now is the login.
        let plan = match self.plan(cell, pinned_model) {
            Ok(plan) => plan,
            Err(error) => return Ok(Outcome::Failed(Status::AuthFailed, error)),
        };
        let hooks = self.hooks_for(cell);
        let summary = match stored {
            Some(state) if !state.has_lost_its_work() => Box::pin(trial::resume_as(plan, &dir, &hooks)).await?,
            Some(_) => {
                record::archive(&self.out, &path)?;
                Box::pin(trial::run(plan, &dir, &hooks)).await?
            }
            None => Box::pin(trial::run(plan, &dir, &hooks)).await?,
        };
        Ok(match summary.status {
            Status::UsageLimited => Outcome::Limited(summary.into(), store::stored(&dir)?.as_ref().and_then(reset)),
            _ => Outcome::Ended(summary.into()),
        })
    }

    fn plan(&self, cell: Cell, pinned_model: Option<String>) -> Result<Plan> {
        let (task, agent) = (&self.sweep.tasks[cell.task].value, &self.sweep.agents[cell.agent]);
        let mut options = agent.value.clone();
        options.model = pinned_model.or(options.model);
        let mut plan = Plan::new(task.clone(), &options)?;
        // A trial that waited would keep its job from another vendor's, so it ends and is resumed, if it can be.
        plan.settings.usage_policy.wait &= task.harbor().is_some();
        let fingerprint = self.sweep.pair(cell).fingerprint.clone();
        plan.entry = Some(Entry { entrant: agent.name.clone(), repeat: cell.repeat, fingerprint });
        Ok(plan)
    }

    fn hooks_for(&self, cell: Cell) -> Hooks {
        let (answers, out) = (self.answers.clone(), self.out.clone());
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
        Hooks { observer: Arc::new(observer), ..self.hooks.clone() }
    }

    /// Whether the engine, which answered before, does so no more.
    pub async fn has_lost_engine(&self) -> bool {
        self.hooks.engine.initialized() && Engine::connect().await.is_err()
    }
}

fn reset(state: &State) -> Option<Timestamp> {
    let fault = state.faults.last()?;
    fault.retry_at.or_else(|| fault.http_status.and(Timestamp::now().checked_add(trial::WAIT_FOR_UNKNOWN_RESET).ok()))
}
