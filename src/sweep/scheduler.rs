//! The loop that starts a sweep's jobs, takes in their outcomes and reports the progress.

mod failures;
mod queue;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug, info, info_span, trace, warn};

use self::failures::EngineOutage;
use self::queue::{Job, JobKind, Queue};
use super::Concurrency;
use super::job::{JobOutcome, JobRunner, ModelAnswer};
use super::plan::{Sweep, TrialId};
use super::status::{SweepEvent, SweepEventSink, SweepStatus};
use super::store::TrialState;
use crate::agent;
use crate::domain::{Context, Result, Status};
use crate::record::sweep::SweepRecord;

/// How often the scheduler reads `sweep.json`, reports its status and looks for a wait that has ended.
const TICK: Duration = Duration::from_millis(500);
/// How long the scheduler leaves a trial alone that another process is running.
const CLAIMED_RETRY_DELAY: Duration = Duration::from_secs(1);

struct FinishedJob {
    job: Job,
    outcome: JobOutcome,
    has_lost_engine: bool,
}

/// Decides which job starts when, and what each outcome means for the other trials.
pub struct Scheduler<R> {
    runner: R,
    sweep: Arc<Sweep>,
    /// The sweep's directory.
    out: PathBuf,
    /// The latest copy of `sweep.json`, which other workers change too.
    record: SweepRecord,
    concurrency: Concurrency,
    events: SweepEventSink,
    queue: Queue,
    running: JoinSet<FinishedJob>,
    /// For each account, how many usage limits it has met since its model last answered.
    limit_streaks: HashMap<String, u32>,
    engine_outage: Option<EngineOutage>,
    status: SweepStatus,
    completed_at_start: usize,
    /// The time during which any trial ran, from which the time left is estimated.
    busy_time: Duration,
}

impl<R: JobRunner> Scheduler<R> {
    /// Queues those of `trials` that have not completed, in the order given.
    pub fn new(
        runner: R,
        sweep: Arc<Sweep>,
        trials: &[(TrialId, TrialState)],
        out: &Path,
        record: SweepRecord,
        concurrency: Concurrency,
        events: SweepEventSink,
    ) -> Self {
        let missing = trials.iter().filter(|(_, state)| *state != TrialState::Completed).map(|(id, _)| *id);
        let queue = Queue::new(&sweep, missing);
        let completed = trials.len() - queue.waiting().count();
        Self {
            runner,
            sweep,
            out: out.to_owned(),
            record,
            concurrency,
            events,
            queue,
            running: JoinSet::new(),
            limit_streaks: HashMap::new(),
            engine_outage: None,
            status: SweepStatus { total: trials.len(), completed, ..SweepStatus::default() },
            completed_at_start: completed,
            busy_time: Duration::ZERO,
        }
    }

    /// Runs until every trial has completed or been given up. After `cancel`, it only waits for the running jobs.
    pub async fn run(mut self, cancel: &CancellationToken) -> Result<SweepStatus> {
        let (answer_sender, mut answers) = mpsc::unbounded_channel();
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let is_cancelled = cancel.is_cancelled();
            if !is_cancelled {
                self.start_jobs(&answer_sender);
            }
            if self.running.is_empty() && (is_cancelled || self.queue.is_empty()) {
                self.report_status();
                return Ok(self.status);
            }
            tokio::select! {
                biased;
                Some(answer) = answers.recv() => self.handle_answer(answer),
                Some(finished) = self.running.join_next() => {
                    self.handle_outcome(finished.or_environment(|| "a trial was cut short")?);
                }
                _ = ticks.tick() => self.tick(),
            }
        }
    }

    fn start_jobs(&mut self, answers: &mpsc::UnboundedSender<ModelAnswer>) {
        let is_paused = self.engine_outage.as_ref().is_some_and(EngineOutage::pauses_jobs);
        let is_held_back: Vec<_> =
            (0..self.sweep.agents.len()).map(|agent| is_paused || self.is_gated(agent)).collect();
        let free_slots = self.concurrency.jobs - self.running.len();
        for job in self.queue.take_jobs(free_slots, &is_held_back, &mut self.status.failed) {
            self.spawn(job, answers.clone());
        }
    }

    fn spawn(&mut self, job: Job, answers: mpsc::UnboundedSender<ModelAnswer>) {
        let (runner, id) = (self.runner.clone(), job.trial.id);
        let (task, agent) = (&self.sweep.tasks[id.task].folder, &self.sweep.agents[id.agent].folder);
        let has_seed_score = self.record.tasks.get(task).is_some_and(|task| task.seed.is_some());
        let pinned_model = self.record.agents.get(agent).and_then(|agent| agent.pinned_model.clone());
        let span = match job.kind {
            JobKind::Prepare => info_span!("prepare_task", %task),
            JobKind::FirstTrial | JobKind::Trial => info_span!("sweep_trial", %task, %agent, repeat = id.repeat),
        };
        let run = async move {
            let outcome = match job.kind {
                JobKind::Prepare => Box::pin(runner.prepare(id, has_seed_score)).await,
                JobKind::FirstTrial | JobKind::Trial => Box::pin(runner.run_trial(id, pinned_model, answers)).await,
            };
            log_outcome(&outcome);
            let has_lost_engine = outcome.is_environment_failure() && runner.has_lost_engine().await;
            FinishedJob { job, outcome, has_lost_engine }
        };
        self.running.spawn(run.instrument(span));
    }

    /// Whether the agent's trials must wait for its account's usage limit to end.
    fn is_gated(&self, agent: usize) -> bool {
        let gate = self.record.gates.get(self.sweep.account(agent));
        gate.is_some_and(|until| self.runner.now() < *until && self.sweep.agent_settings(agent).usage_policy.wait)
    }

    /// Changes `sweep.json`, or only our copy if the file cannot be written. The trials will report such a disk.
    fn update_record(&mut self, change: impl Fn(&mut SweepRecord)) {
        match SweepRecord::update(&self.out, &change) {
            Ok(record) => self.record = record,
            Err(error) => {
                warn!(%error, "cannot update sweep.json");
                change(&mut self.record);
            }
        }
    }

    /// At an agent's first answer, lets its other trials start and pins the model that answered.
    fn handle_answer(&mut self, ModelAnswer { agent, model }: ModelAnswer) {
        let sweep = self.sweep.clone();
        self.limit_streaks.remove(sweep.account(agent));
        if !self.queue.mark_agent_ready(agent) {
            return;
        }
        let (settings, folder) = (sweep.agent_settings(agent), &sweep.agents[agent].folder);
        let cli = agent::named(&settings.agent);
        let pinned = cli.zip(settings.model.as_ref()).and_then(|(cli, asked)| cli.pin(asked, &model));
        debug!(agent = %folder, ?pinned, "the agent's model has answered");
        self.update_record(|record| {
            if let Some(stored) = record.agents.get_mut(folder).filter(|stored| stored.pinned_model.is_none()) {
                stored.pinned_model.clone_from(&pinned);
            }
        });
    }

    fn handle_outcome(&mut self, FinishedJob { mut job, outcome, has_lost_engine }: FinishedJob) {
        self.queue.finish(&job);
        if let JobOutcome::Ended(summary) | JobOutcome::UsageLimited { summary, .. } = &outcome {
            (self.events)(SweepEvent::TrialEnded { path: &self.sweep.path(job.trial.id), summary });
        }
        job.trial.is_claimed = matches!(outcome, JobOutcome::Claimed);
        if has_lost_engine {
            return self.handle_lost_engine(job.trial);
        }
        self.engine_outage = None;
        match outcome {
            JobOutcome::Prepared => {
                self.queue.mark_task_ready(job.trial.id.task);
                self.queue.push_front(job.trial);
            }
            JobOutcome::AlreadyCompleted => self.status.completed += 1,
            JobOutcome::Ended(summary) if summary.status == Status::Completed => self.status.completed += 1,
            JobOutcome::Claimed => {
                job.trial.backoff.not_before = Instant::now() + CLAIMED_RETRY_DELAY;
                self.queue.push_back(job.trial);
            }
            JobOutcome::UsageLimited { summary, reset } => {
                self.handle_usage_limit(job.trial, reset, &summary.error.unwrap_or_default());
            }
            JobOutcome::Ended(summary) => self.handle_failure(job, summary.status, &summary.error.unwrap_or_default()),
            JobOutcome::Failed(status, error) => self.handle_failure(job, status, &error.to_string()),
        }
    }

    fn tick(&mut self) {
        // Another worker may have met a usage limit, or pinned a model.
        match SweepRecord::read(&self.out) {
            Ok(Some(record)) => self.record = record,
            Ok(None) => {}
            Err(error) => trace!(%error, "cannot read sweep.json, so the last copy is used"),
        }
        if !self.running.is_empty() || self.queue.waiting().any(|trial| trial.is_claimed) {
            self.busy_time += TICK;
        }
        self.report_status();
    }

    fn report_status(&mut self) {
        let now = self.runner.now();
        let mut gates = self.record.gates.clone();
        gates.retain(|account, until| {
            now < *until && self.queue.waiting().any(|trial| self.sweep.account(trial.id.agent) == account)
        });
        let running_elsewhere = self.queue.waiting().filter(|trial| trial.is_claimed).count();
        self.status.running = self.running.len() + running_elsewhere;
        self.status.pending = self.queue.waiting().count() - running_elsewhere;
        self.status.waiting = gates;
        self.status.estimate_time_left(self.status.completed - self.completed_at_start, self.busy_time, now);
        (self.events)(SweepEvent::Status(&self.status));
    }
}

/// Logs how a job ended. It leaves out the error's text, which can quote a scorer or an agent.
fn log_outcome(outcome: &JobOutcome) {
    match outcome {
        JobOutcome::Prepared => info!("the task is prepared"),
        JobOutcome::AlreadyCompleted => debug!("the trial had completed already"),
        JobOutcome::Claimed => trace!("another process is running the trial"),
        JobOutcome::Ended(summary) | JobOutcome::UsageLimited { summary, .. } => {
            info!(status = %summary.status, "the trial has ended");
        }
        JobOutcome::Failed(status, _) => info!(%status, "the job has failed"),
    }
}

#[cfg(test)]
mod tests;
