//! The interface between the scheduler and whatever runs its jobs.

use jiff::Timestamp;
use tokio::sync::mpsc;

use super::plan::TrialId;
use crate::domain::{Error, Status};
use crate::record::Summary;

/// Runs the scheduler's jobs. It is a trait so that the scheduler can be tested without an engine.
pub trait JobRunner: Clone + Send + Sync + 'static {
    /// Builds the images of the trial's task, and scores its seed unless `sweep.json` has that score.
    fn prepare(&self, id: TrialId, has_seed_score: bool) -> impl Future<Output = JobOutcome> + Send;

    /// Runs or resumes a trial, and sends each answer of its model to `answers`.
    fn run_trial(
        &self,
        id: TrialId,
        pinned_model: Option<String>,
        answers: mpsc::UnboundedSender<ModelAnswer>,
    ) -> impl Future<Output = JobOutcome> + Send;

    /// Whether the engine answered earlier and no longer does.
    fn has_lost_engine(&self) -> impl Future<Output = bool> + Send;

    /// Returns the wall-clock time, in which usage limits end.
    fn now(&self) -> Timestamp;
}

/// A model has answered one of an agent's turns, which shows that its login and its model work.
pub struct ModelAnswer {
    /// The index of the agent in the sweep.
    pub agent: usize,
    pub model: String,
}

/// How a job ended.
pub enum JobOutcome {
    /// The task's images are ready, and its seed has a verdict.
    Prepared,
    /// The trial had completed before this job.
    AlreadyCompleted,
    /// Another process is running the trial.
    Claimed,
    /// The trial ended with any status but `usage_limited`.
    Ended(Box<Summary>),
    /// The trial met a usage limit. `reset` is `None` when trying again would itself spend what the user wants to save.
    UsageLimited { summary: Box<Summary>, reset: Option<Timestamp> },
    /// The job failed before a trial began, or the trial's end could not be recorded.
    Failed(Status, Error),
}

impl JobOutcome {
    pub fn from_error(error: Error) -> Self {
        Self::Failed(Status::of(&error), error)
    }

    /// Whether the job failed in a way that a lost engine could explain.
    pub fn is_environment_failure(&self) -> bool {
        match self {
            Self::Ended(summary) => summary.status == Status::EnvironmentFailed,
            Self::Failed(status, _) => *status == Status::EnvironmentFailed,
            _ => false,
        }
    }
}
