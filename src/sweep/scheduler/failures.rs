//! What the scheduler does when a job fails, meets a usage limit or loses the engine.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use tracing::{debug, info};

use super::Scheduler;
use super::queue::{Job, JobKind, QueuedTrial};
use crate::domain::Status;
use crate::sweep::job::JobRunner;
use crate::sweep::status::SweepEvent;

const ENGINE_RETRY_DELAY: Duration = Duration::from_secs(5);
const MAX_ENGINE_OUTAGE: Duration = Duration::from_secs(15 * 60);
/// How many usage limits one account may meet with no answer in between, before its agents are given up.
const MAX_LIMIT_STREAK: u32 = 24;

/// A period in which the engine does not answer.
pub struct EngineOutage {
    since: Instant,
    retry_at: Instant,
}

impl EngineOutage {
    pub fn pauses_jobs(&self) -> bool {
        Instant::now() < self.retry_at
    }
}

impl<R: JobRunner> Scheduler<R> {
    /// Queues the trial again after an interruption or a transient failure, and otherwise gives it up.
    pub(super) fn handle_failure(&mut self, mut job: Job, status: Status, error: &str) {
        if status == Status::Interrupted {
            return self.queue.push_front(job.trial);
        }
        if matches!(status, Status::EnvironmentFailed | Status::ProviderFailed) {
            let backoff = match job.kind {
                JobKind::Prepare => self.queue.task_backoff(job.trial.id.task),
                JobKind::FirstTrial | JobKind::Trial => &mut job.trial.backoff,
            };
            if backoff.schedule_retry(self.concurrency.retries) {
                debug!(trial = %self.sweep.path(job.trial.id), %status, "the job will be tried again");
                return self.queue.push_back(job.trial);
            }
        }
        self.give_up(&job, status, error);
    }

    /// Counts the trial as failed, and stops its task or its agent if their other trials would fail the same way.
    fn give_up(&mut self, job: &Job, status: Status, error: &str) {
        let id = job.trial.id;
        *self.status.failed.entry(status).or_default() += 1;
        self.status.errors.entry(status).or_insert_with(|| format!("{}: {error}", self.sweep.path(id)));
        let newly_stopped = if job.kind == JobKind::Prepare || status == Status::ScorerFailed {
            self.queue.stop_task(id.task, status).then(|| format!("the task {}", self.sweep.tasks[id.task].name))
        } else if matches!(status, Status::AuthFailed | Status::ModelUnavailable) {
            self.queue.stop_agent(id.agent, status).then(|| format!("the agent `{}`", self.sweep.agents[id.agent].name))
        } else {
            None
        };
        if let Some(subject) = newly_stopped {
            (self.events)(SweepEvent::Warning(format!("No more trials of {subject} start: {error}")));
        }
    }

    /// Holds back every agent of the trial's account until `reset`, and stops those that cannot or may not wait.
    pub(super) fn handle_usage_limit(&mut self, trial: QueuedTrial, reset: Option<Timestamp>, error: &str) {
        let sweep = self.sweep.clone();
        let account = sweep.account(trial.id.agent);
        // Trials that were running side by side meet the same limit, which counts once.
        let is_new_limit = !self.is_gated(trial.id.agent);
        let streak = self.limit_streaks.entry(account.to_owned()).or_default();
        *streak += u32::from(is_new_limit);
        let streak = *streak;
        // The wait has a growing minimum, or a reset that has passed by our clock would be retried without a pause.
        let earliest = self.runner.now().checked_add(Duration::from_secs(1 << streak.min(10))).ok();
        let until = reset.max(earliest).filter(|_| reset.is_some() && streak <= MAX_LIMIT_STREAK);
        for agent in (0..sweep.agents.len()).filter(|agent| sweep.account(*agent) == account) {
            // After the wait, one trial finds out whether the limit has really ended.
            self.queue.probe_agent_again(agent);
            if until.is_none() || !sweep.agent_settings(agent).usage_policy.wait {
                self.queue.stop_agent(agent, Status::UsageLimited);
                self.status.errors.entry(Status::UsageLimited).or_insert_with(|| error.to_owned());
            }
        }
        match until {
            Some(until) => {
                info!(account, %until, streak, "a usage limit holds back the account's trials");
                self.update_record(|record| record.gates.extend([(account.to_owned(), until)]));
            }
            None => info!(account, streak, "a usage limit with no end in sight stops the account's trials"),
        }
        self.queue.push_front(trial);
    }

    /// Pauses all jobs, and stops every task if the engine stays away. The trial spends none of its retries.
    pub(super) fn handle_lost_engine(&mut self, trial: QueuedTrial) {
        if self.engine_outage.is_none() {
            (self.events)(SweepEvent::Warning("The engine does not answer; waiting for it.".into()));
        }
        let since = self.engine_outage.as_ref().map_or_else(Instant::now, |outage| outage.since);
        self.engine_outage = Some(EngineOutage { since, retry_at: Instant::now() + ENGINE_RETRY_DELAY });
        debug!(seconds = since.elapsed().as_secs(), "the engine does not answer");
        if since.elapsed() > MAX_ENGINE_OUTAGE {
            for task in 0..self.sweep.tasks.len() {
                self.queue.stop_task(task, Status::EnvironmentFailed);
            }
            self.status.errors.insert(Status::EnvironmentFailed, "the engine stopped answering".into());
        }
        self.queue.push_front(trial);
    }
}
