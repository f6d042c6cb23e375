//! The two kinds of trial. This is the one place that chooses between them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::checkpointed;
use super::harbor::{HarborEnvironment, HarborTrial};
use super::instructions::Instructions;
use super::recorder::Recorder;
use super::supervisor::TrialSupervisor;
use crate::config::TrialConfig;
use crate::config::harbor::ORACLE;
use crate::container::Container;
use crate::domain::{ContainerSettings, End, Error, Failure, PathMap, Result, Settings, StopReason, Task};
use crate::environment::{Images, RunContext, TaskEnvironment, Workspace};
use crate::record::State;

pub enum TrialKind {
    /// Each version of the solution is stored and scored, and the best is confirmed in a fresh container.
    Checkpointed(Arc<TaskEnvironment>),
    /// The agent works in the task's own container, and then the task's tests run there, once.
    Harbor(Box<HarborTrial>),
}

/// Gets a task's images and environment ready for scoring, with no agent.
pub async fn scoring_environment(
    task: &Task,
    settings: &ContainerSettings,
    context: &RunContext,
) -> Result<Arc<TaskEnvironment>> {
    Ok(Box::pin(TrialKind::for_scoring(task, settings, context)).await?.environment().clone())
}

impl TrialKind {
    /// Gets the images and the environment ready for a trial's agent.
    pub async fn for_trial(config: &TrialConfig, context: &RunContext) -> Result<Self> {
        let (task, settings) = (&config.task, &config.settings.conditions);
        let cli = config.model.as_ref().map(|model| model.cli_choice());
        let images = Box::pin(Images::prepare(task, settings, cli, context)).await?;
        Self::choose(&images, task, settings, config.settings.agent == ORACLE, context).await
    }

    /// Gets the images and the environment ready for scoring, with no agent.
    pub async fn for_scoring(task: &Task, settings: &ContainerSettings, context: &RunContext) -> Result<Self> {
        let images = Box::pin(Images::prepare(task, settings, None, context)).await?;
        Self::choose(&images, task, settings, false, context).await
    }

    async fn choose(
        images: &Images,
        task: &Task,
        settings: &ContainerSettings,
        is_oracle: bool,
        context: &RunContext,
    ) -> Result<Self> {
        Ok(match task.harbor() {
            None => Self::Checkpointed(Arc::new(TaskEnvironment::new(images, task, settings, context).await?)),
            Some(harbor) => {
                let environment = HarborEnvironment::new(images, task, harbor, settings, is_oracle, context);
                Self::Harbor(Box::new(HarborTrial::new(Box::pin(environment).await?)))
            }
        })
    }

    /// Returns the environment of the agent's container.
    pub fn environment(&self) -> &Arc<TaskEnvironment> {
        match self {
            Self::Checkpointed(environment) => environment,
            Self::Harbor(trial) => &trial.environment.main.environment,
        }
    }

    /// Flags whatever in the environment a reader of the result should know of.
    pub fn flag_environment(&self, recorder: &mut Recorder) {
        if let Self::Harbor(trial) = self {
            trial.flag_environment(recorder);
        }
        recorder.record_limits(self.environment());
    }

    pub fn workspace(&self, run_dir: &Path) -> Result<Workspace> {
        match self {
            Self::Checkpointed(environment) => Workspace::create(run_dir, environment),
            Self::Harbor(trial) => trial.environment.main.workspace(run_dir),
        }
    }

    /// Starts the agent's container, and does all that must come before the agent.
    pub async fn set_up(&mut self, supervisor: &mut TrialSupervisor<'_>) -> Result<(), Failure> {
        match self {
            Self::Checkpointed(_) => checkpointed::set_up(supervisor).await,
            Self::Harbor(trial) => Box::pin(trial.set_up(supervisor)).await,
        }
    }

    /// Returns the agent's container, or a new one if it is gone and the work has outlived it.
    pub async fn container(&self, supervisor: &mut TrialSupervisor<'_>) -> Result<Arc<Container>> {
        match (supervisor.live_container(), self) {
            (Some(container), _) => Ok(container),
            (None, Self::Checkpointed(_)) => checkpointed::replace_container(supervisor).await,
            (None, Self::Harbor(_)) => Err(Error::environment("the container is gone, and the agent's work with it")),
        }
    }

    pub fn instructions(&self, state: &State, settings: &Settings, paths: &PathMap) -> Instructions {
        match self {
            Self::Checkpointed(environment) => checkpointed::instructions(&environment.task, settings, paths),
            Self::Harbor(trial) => {
                Instructions { keeps_processes: true, ..Instructions::new(trial.prompt(state), settings) }
            }
        }
    }

    /// Whether the agent's processes outlive its program, since tests may ask a server that it has started.
    pub fn keeps_processes(&self) -> bool {
        matches!(self, Self::Harbor(_))
    }

    /// Returns the time on the agent's clock at which its present step ends.
    pub fn deadline(&self, state: &State) -> Duration {
        match self {
            Self::Checkpointed(_) => state.start.settings.timeout,
            Self::Harbor(trial) => trial.deadline(state),
        }
    }

    /// Tests the step that the agent has ended, and prepares the next. Returns false if there is none to go on with.
    pub async fn next_step(&self, supervisor: &mut TrialSupervisor<'_>) -> Result<bool, Failure> {
        match self {
            Self::Checkpointed(_) => Ok(false),
            Self::Harbor(trial) => Box::pin(trial.next_step(supervisor)).await,
        }
    }

    /// Turns a failure that the agent itself caused into its reason to stop, and passes any other on.
    pub async fn attribute_to_agent(
        &self,
        supervisor: &mut TrialSupervisor<'_>,
        failure: Failure,
    ) -> Result<StopReason, Failure> {
        match self {
            Self::Checkpointed(_) => Err(failure),
            Self::Harbor(trial) => trial.attribute_to_agent(supervisor, failure).await,
        }
    }

    /// Removes the agent's container and, if the agent has `worked` to its end, finds the final score.
    pub async fn grade(self, supervisor: TrialSupervisor<'_>, worked: Result<(), Failure>) -> Result<End, Failure> {
        match self {
            Self::Checkpointed(_) => Box::pin(checkpointed::grade(supervisor, worked)).await,
            Self::Harbor(trial) => Box::pin(trial.grade(supervisor, worked)).await,
        }
    }
}
