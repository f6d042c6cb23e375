//! The trials that wait for a job, and the rules for which of them may start.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::domain::Status;
use crate::sweep::plan::{Sweep, TrialId};

#[derive(Clone, Copy, PartialEq)]
pub enum JobKind {
    /// Builds a task's images and scores its seed, before any of its trials starts.
    Prepare,
    /// Runs an agent's only trial until its model answers, so that a dead login or a refused model is met once.
    FirstTrial,
    Trial,
}

pub struct Job {
    pub kind: JobKind,
    pub trial: QueuedTrial,
}

pub struct QueuedTrial {
    pub id: TrialId,
    pub backoff: Backoff,
    /// Whether another process was running the trial when it was last tried.
    pub is_claimed: bool,
}

/// Counts the transient failures of a trial or of a task's preparation, and spaces out the retries.
#[derive(Clone)]
pub struct Backoff {
    retries: u32,
    pub not_before: Instant,
}

impl Backoff {
    fn new() -> Self {
        Self { retries: 0, not_before: Instant::now() }
    }

    /// Schedules a retry after 2, 8, 32 and then 128 seconds. Returns false if `max_retries` are spent.
    pub fn schedule_retry(&mut self, max_retries: u32) -> bool {
        if self.retries >= max_retries {
            return false;
        }
        self.retries += 1;
        self.not_before = Instant::now() + Duration::from_secs(4u64.pow(self.retries.min(4)) / 2);
        true
    }
}

/// Whether a task or an agent is known to work.
#[derive(Clone, Copy, PartialEq)]
enum Readiness {
    Unknown,
    /// One job is finding out, and the other trials wait for it.
    Probing,
    Ready,
}

#[derive(Clone)]
struct TaskState {
    readiness: Readiness,
    /// The backoff of the task's preparation, which all its trials wait for.
    backoff: Backoff,
    /// The failure after which none of its trials starts.
    stopped_by: Option<Status>,
}

struct AgentState {
    readiness: Readiness,
    /// The failure after which none of its trials starts.
    stopped_by: Option<Status>,
}

pub struct Queue {
    trials: VecDeque<QueuedTrial>,
    tasks: Vec<TaskState>,
    agents: Vec<AgentState>,
}

impl Queue {
    pub fn new(sweep: &Sweep, trials: impl Iterator<Item = TrialId>) -> Self {
        let task = TaskState { readiness: Readiness::Unknown, backoff: Backoff::new(), stopped_by: None };
        let agent = |index| {
            let has_model = sweep.agent_settings(index).model.is_some();
            AgentState { readiness: if has_model { Readiness::Unknown } else { Readiness::Ready }, stopped_by: None }
        };
        Self {
            trials: trials.map(|id| QueuedTrial { id, backoff: Backoff::new(), is_claimed: false }).collect(),
            tasks: vec![task; sweep.tasks.len()],
            agents: (0..sweep.agents.len()).map(agent).collect(),
        }
    }

    pub fn waiting(&self) -> impl Iterator<Item = &QueuedTrial> {
        self.trials.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.trials.is_empty()
    }

    pub fn push_front(&mut self, trial: QueuedTrial) {
        self.trials.push_front(trial);
    }

    pub fn push_back(&mut self, trial: QueuedTrial) {
        self.trials.push_back(trial);
    }

    /// Takes up to `limit` jobs that may start now, in the queue's order. `is_held_back` has an entry for each agent.
    ///
    /// On the way, it drops the trials of stopped tasks and agents, and counts them in `failed`.
    pub fn take_jobs(&mut self, limit: usize, is_held_back: &[bool], failed: &mut BTreeMap<Status, usize>) -> Vec<Job> {
        let (now, mut jobs, mut index) = (Instant::now(), Vec::new(), 0);
        while jobs.len() < limit
            && let Some(trial) = self.trials.get(index)
        {
            let (task, agent) = (&mut self.tasks[trial.id.task], &mut self.agents[trial.id.agent]);
            if let Some(status) = task.stopped_by.or(agent.stopped_by) {
                *failed.entry(status).or_default() += 1;
                self.trials.remove(index);
                continue;
            }
            let must_wait = is_held_back[trial.id.agent] || now < trial.backoff.not_before.max(task.backoff.not_before);
            let kind = match (task.readiness, agent.readiness) {
                (Readiness::Unknown, _) if !must_wait => {
                    task.readiness = Readiness::Probing;
                    JobKind::Prepare
                }
                (Readiness::Ready, Readiness::Unknown) if !must_wait => {
                    agent.readiness = Readiness::Probing;
                    JobKind::FirstTrial
                }
                (Readiness::Ready, Readiness::Ready) if !must_wait => JobKind::Trial,
                _ => {
                    index += 1;
                    continue;
                }
            };
            jobs.extend(self.trials.remove(index).map(|trial| Job { kind, trial }));
        }
        jobs
    }

    /// Ends the probe that `job` made, so that another job can make it unless this one is found to have succeeded.
    pub fn finish(&mut self, job: &Job) {
        let readiness = match job.kind {
            JobKind::Prepare => &mut self.tasks[job.trial.id.task].readiness,
            JobKind::FirstTrial => &mut self.agents[job.trial.id.agent].readiness,
            JobKind::Trial => return,
        };
        if *readiness == Readiness::Probing {
            *readiness = Readiness::Unknown;
        }
    }

    pub fn mark_task_ready(&mut self, task: usize) {
        self.tasks[task].readiness = Readiness::Ready;
    }

    /// Lets all the agent's trials start. Returns false if they could already.
    pub fn mark_agent_ready(&mut self, agent: usize) -> bool {
        std::mem::replace(&mut self.agents[agent].readiness, Readiness::Ready) != Readiness::Ready
    }

    /// Makes the agent's next trial run alone again, until its model answers.
    pub fn probe_agent_again(&mut self, agent: usize) {
        self.agents[agent].readiness = Readiness::Unknown;
    }

    pub fn task_backoff(&mut self, task: usize) -> &mut Backoff {
        &mut self.tasks[task].backoff
    }

    /// Starts no more trials of the task. Returns false if it was stopped already.
    pub fn stop_task(&mut self, task: usize, cause: Status) -> bool {
        self.tasks[task].stopped_by.replace(cause).is_none()
    }

    /// Starts no more trials of the agent. Returns false if it was stopped already.
    pub fn stop_agent(&mut self, agent: usize, cause: Status) -> bool {
        self.agents[agent].stopped_by.replace(cause).is_none()
    }
}
