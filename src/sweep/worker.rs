//! Runs a sweep's jobs on the engine: prepares tasks, and runs trials under a lease.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use tokio::sync::mpsc;
use tracing::{Span, debug, warn};

use super::engines::Engines;
use super::job::{JobOutcome, JobRunner, ModelAnswer};
use super::plan::{Sweep, TrialId};
use super::store;
use crate::config::TrialConfig;
use crate::domain::{Context, Error, Event, EventKind, Result, Status, SweepSlot, TaskFacts, WaitCause};
use crate::environment::{Images, RunContext};
use crate::record::shared::{LeasedRunDir, WorkerRegistration};
use crate::record::sweep::SweepRecord;
use crate::record::{Journal, State, Summary, read_state_if_started};
use crate::{team, trial};

/// This process as one of the workers on a sweep's directory. It is cheap to clone.
#[derive(Clone)]
pub struct Worker {
    pub sweep: Arc<Sweep>,
    pub registration: Arc<WorkerRegistration>,
    pub engines: Arc<Engines>,
    /// How often the agent had been started in each trial that was `agent_failed` when this worker began.
    pub failed_starts: Arc<HashMap<TrialId, u32>>,
    /// Whether this worker has done work that a restart would keep.
    pub has_advanced: Arc<AtomicBool>,
}

impl JobRunner for Worker {
    async fn prepare(&self, id: TrialId, has_seed_score: bool) -> JobOutcome {
        // This spares a late worker from loading the images of a task that others have finished.
        if has_seed_score && self.is_completed(id).unwrap_or(false) {
            return JobOutcome::AlreadyCompleted;
        }
        let prepare = |context| async move {
            let context: &RunContext = context;
            match context.cancel.run_until_cancelled(self.prepare_task(id, has_seed_score, context)).await {
                Some(Err(error)) => JobOutcome::from_error(error),
                Some(Ok(())) | None => JobOutcome::Prepared,
            }
        };
        self.engines.run(prepare).await
    }

    async fn run_trial(
        &self,
        id: TrialId,
        pinned_model: Option<String>,
        answers: mpsc::UnboundedSender<ModelAnswer>,
    ) -> JobOutcome {
        let run = |context| {
            let (context, pinned_model) = (self.trial_context(id, context, answers.clone()), pinned_model.clone());
            async move { self.run_under_lease(id, pinned_model, &context).await.unwrap_or_else(JobOutcome::from_error) }
        };
        self.engines.run(run).await
    }

    async fn has_lost_engine(&self) -> bool {
        self.engines.are_all_lost().await
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

impl Worker {
    fn out(&self) -> &Path {
        &self.registration.dir
    }

    async fn prepare_task(&self, id: TrialId, has_seed_score: bool, context: &RunContext) -> Result<()> {
        let (task, container) = (&self.sweep.tasks[id.task], &self.sweep.pair(id).settings.conditions);
        let Some(seed) = task.value.solution.seed.as_ref().filter(|_| !has_seed_score) else {
            return Images::prepare(&task.value, container, None, context).await.map(drop);
        };
        let (scoring, _) = trial::score(&task.value, seed, container, context).await?;
        let store_seed_verdict = |record: &mut SweepRecord| {
            if let Some(stored) = record.tasks.get_mut(&task.folder).filter(|stored| stored.hash == task.value.hash) {
                stored.seed.get_or_insert(scoring.verdict);
            }
        };
        SweepRecord::update(self.out(), store_seed_verdict).map(drop)
    }

    /// Takes the trial's lease and runs it. If another worker takes the lease over, the trial is cancelled.
    async fn run_under_lease(
        &self,
        id: TrialId,
        pinned_model: Option<String>,
        context: &RunContext,
    ) -> Result<JobOutcome> {
        // Without the lease, an error may only mean that another worker has just moved the trial.
        if self.is_completed(id).unwrap_or(false) {
            return Ok(JobOutcome::AlreadyCompleted);
        }
        let Some(run_dir) = LeasedRunDir::take(&self.registration, &self.sweep.path(id))? else {
            return Ok(JobOutcome::Claimed);
        };
        if self.is_completed(id)? {
            return Ok(JobOutcome::AlreadyCompleted);
        }
        let span = Span::current();
        let entering = tokio::task::spawn_blocking(move || span.in_scope(|| run_dir.enter()).map(|()| run_dir));
        let run_dir = entering.await.or_environment(|| "a trial was cut short")??;
        let cancel_when_lease_is_lost = async {
            run_dir.lease.lost().await;
            warn!("another worker has taken over the lease, so the trial stops here");
            context.cancel.cancel();
            context.force_cancel.cancel();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = self.run_or_resume(id, pinned_model, &run_dir, context) => outcome,
            never = cancel_when_lease_is_lost => never,
        };
        if run_dir.leave()? { outcome } else { Ok(JobOutcome::Claimed) }
    }

    /// Whether the trial has completed and has been moved into place.
    fn is_completed(&self, id: TrialId) -> Result<bool> {
        let place = self.out().join(self.sweep.path(id));
        Ok(LeasedRunDir::is_in_place(&place)
            && self.stored_state(id, &place)?.is_some_and(|state| state.status() == Status::Completed))
    }

    /// Reads the trial in `dir`, and refuses one that ran with another task or other settings.
    fn stored_state(&self, id: TrialId, dir: &Path) -> Result<Option<State>> {
        let stored = read_state_if_started(dir)?;
        if let Some(change) = stored.as_ref().and_then(|state| store::find_change(&self.sweep, id, state)) {
            let path = self.sweep.path(id);
            return Err(Error::usage(format!("another sweep ran {path} with a change to {}", change.subject)));
        }
        Ok(stored)
    }

    async fn run_or_resume(
        &self,
        id: TrialId,
        pinned_model: Option<String>,
        run_dir: &LeasedRunDir,
        context: &RunContext,
    ) -> Result<JobOutcome> {
        let dir = run_dir.dir();
        let stored = self.stored_state(id, &dir)?;
        match stored.as_ref().map(|state| (state.status(), state)) {
            // Its worker may have died before it wrote the derived files.
            Some((Status::Completed, _)) => {
                return Journal::reopen(&dir)?.republish().map(|_| JobOutcome::AlreadyCompleted);
            }
            // Another worker has just tried it. If every worker did, more workers would give an agent more chances.
            Some((Status::AgentFailed, state)) if self.failed_starts.get(&id) != Some(&state.tally.segments) => {
                return Ok(JobOutcome::Ended(Summary::of(&dir, state).into()));
            }
            _ => {}
        }
        let seconds_before = stored.as_ref().map_or(0.0, |state| state.agent_seconds);
        // The configuration was valid when the sweep began, so only the login can fail now.
        let config = match self.trial_config(id, pinned_model) {
            Ok(config) => config,
            Err(error) => return Ok(JobOutcome::Failed(Status::AuthFailed, error)),
        };
        let summary = match stored {
            Some(state) if can_resume(&state, context).await? => {
                Box::pin(team::resume_as(config, &dir, context)).await?
            }
            stored => {
                if stored.is_some() {
                    debug!("the trial cannot be resumed, so it is archived and run again");
                    run_dir.archive()?;
                }
                Box::pin(team::run(config, &dir, context)).await?
            }
        };
        if summary.status == Status::Completed || (self.is_resumable(id) && summary.agent_seconds > seconds_before) {
            self.has_advanced.store(true, Ordering::Relaxed);
        }
        if summary.status != Status::UsageLimited {
            return Ok(JobOutcome::Ended(summary.into()));
        }
        let reset = read_state_if_started(&dir)?.as_ref().and_then(usage_limit_reset);
        Ok(JobOutcome::UsageLimited { summary: summary.into(), reset })
    }

    /// Whether any worker can resume the trial once its agent has worked, which takes a solution that is stored.
    fn is_resumable(&self, id: TrialId) -> bool {
        TaskFacts::from(&*self.sweep.tasks[id.task].value).is_verifiable()
    }

    fn trial_config(&self, id: TrialId, pinned_model: Option<String>) -> Result<TrialConfig> {
        let (task, agent) = (&self.sweep.tasks[id.task].value, &self.sweep.agents[id.agent]);
        let mut options = agent.value.clone();
        // A team's listed members have models of their own.
        options.model = pinned_model.filter(|_| options.search.members.is_empty()).or(options.model);
        let mut config = TrialConfig::new(task.clone(), &options)?;
        // A resumable trial ends at a usage limit, because waiting would hold a job that another vendor could use.
        config.settings.usage_policy.wait &= !self.is_resumable(id);
        let fingerprint = self.sweep.pair(id).fingerprint.clone();
        config.entry = Some(SweepSlot { entrant: agent.name.clone(), repeat: id.repeat, fingerprint });
        Ok(config)
    }

    /// Makes a context that cancels only this trial, and that reports its model's answers and its usage limits.
    fn trial_context(
        &self,
        id: TrialId,
        context: &RunContext,
        answers: mpsc::UnboundedSender<ModelAnswer>,
    ) -> RunContext {
        let (out, asked) = (self.out().to_owned(), self.sweep.pair(id).settings.model.clone());
        let is_mixed = !self.sweep.agents[id.agent].value.search.members.is_empty();
        let observer = move |event: &Event, state: &State| {
            let is_own = !is_mixed || state.start.settings.model == asked;
            let model = match &event.kind {
                EventKind::Response(response) if response.is_turn && is_own => response.model.clone(),
                EventKind::TurnSeen if is_own => state.start.settings.model.clone().unwrap_or_default(),
                EventKind::Waiting { cause: WaitCause::UsageLimit, until, .. } => {
                    return store_gate(&out, &state.start.settings.agent, *until);
                }
                _ => return,
            };
            // The scheduler may have returned already.
            let _ = answers.send(ModelAnswer { agent: id.agent, model });
        };
        RunContext {
            observer: Arc::new(observer),
            cancel: context.cancel.child_token(),
            force_cancel: context.force_cancel.child_token(),
            is_seal_share_checked: true,
            ..context.clone()
        }
    }
}

/// Whether the trial can go on here. Another engine may hold a Harbor trial's saved containers.
async fn can_resume(state: &State, context: &RunContext) -> Result<bool> {
    let is_elsewhere =
        state.harbor.snapshots.is_some() && trial::missing_snapshot(context.connect().await?, state).await?.is_some();
    Ok(state.why_not_resumable().is_none() && !is_elsewhere)
}

/// Tells every worker, through `sweep.json`, that a trial waits for `account`'s usage limit to end.
fn store_gate(out: &Path, account: &str, until: Timestamp) {
    if let Err(error) = SweepRecord::update(out, |record| record.gates.extend([(account.to_owned(), until)])) {
        warn!(%error, account, "cannot store the usage limit, so other trials may meet it too");
    }
}

/// Returns when to try again after the trial's last fault: at the vendor's reset, or after a fixed wait if the vendor
/// refused the request without naming one.
fn usage_limit_reset(state: &State) -> Option<Timestamp> {
    let fault = state.faults.last()?;
    fault
        .retry_at
        .or_else(|| fault.http_status.and(Timestamp::now().checked_add(crate::runner::WAIT_FOR_UNKNOWN_RESET).ok()))
}
