//! The public functions. All of this is promised for good, so it stays small.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::config::{Options, ResumeOptions, TrialConfig};
use crate::domain::{EngineChoice, Error, Grant, Verdict};
use crate::environment::RunContext;
use crate::record::{self, Summary};
use crate::task;
use crate::{team, trial};

/// A trial to run. Each method does what the flag of `sandbox run` with its name does.
///
/// Dropping the future of [`Trial::run`] removes the container, and leaves a run that [`resume`] continues.
#[derive(Debug, Clone)]
#[must_use]
pub struct Trial {
    task: PathBuf,
    out: Option<PathBuf>,
    options: Options,
    engine_choice: EngineChoice,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($kind:ty) => $($field:ident).+;)+) => {$(
        $(#[$doc])*
        pub fn $name(mut self, value: $kind) -> Self {
            self.$($field).+ = Some(value.into());
            self
        }
    )+};
}

impl Trial {
    /// `task` is a manifest, or the folder that holds one.
    pub fn new(task: impl Into<PathBuf>) -> Self {
        Self { task: task.into(), out: None, options: Options::default(), engine_choice: EngineChoice::default() }
    }

    setters! {
        /// The run directory, which must be new or empty.
        out(impl Into<PathBuf>) => out;
        /// The CLI's name.
        agent(impl Into<String>) => options.agent.name;
        /// The model's alias or full name.
        model(impl Into<String>) => options.model;
        /// How hard the model thinks.
        effort(impl Into<String>) => options.effort;
        /// Makes this shell line the agent.
        command(impl Into<String>) => options.command;
        /// Plays this script in place of the model.
        script(impl Into<PathBuf>) => options.script;
        /// The turns that the agent is told it has.
        turns(u32) => options.turns;
        /// The agent's time.
        timeout(Duration) => options.timeout;
        /// Uses this task image as it is.
        image(impl Into<String>) => options.container.images.image;
        /// Builds the task's packages or Dockerfile on this base.
        base_image(impl Into<String>) => options.container.images.base_image;
    }

    /// Lets the agent read the login's token, as `--grant token` does. Cursor does not run without that.
    pub fn grant_token(mut self) -> Self {
        self.options.container.consent.grant.push(Grant::Token);
        self
    }

    /// Goes on if the engine cannot enforce a limit on memory or cores, as `--accept-ignored-limits` does.
    pub fn accept_ignored_limits(mut self) -> Self {
        self.engine_choice.accept_ignored_limits = true;
        self
    }

    fn context(&self) -> RunContext {
        RunContext { engine_choice: self.engine_choice.clone(), ..RunContext::default() }
    }

    /// Runs the trial. However it ends, the summary says so; an error means that none could be started or recorded.
    pub async fn run(self) -> Result<Summary, Error> {
        self.options.check()?;
        let config = TrialConfig::new(Arc::new(task::load(&self.task)?), &self.options)?;
        let context = self.context();
        let out = self.out.unwrap_or_else(|| trial::default_out(&config.task.name));
        Box::pin(team::run(config, &out, &context)).await
    }

    /// Runs no agent, but scores `solution`, or else the seed, as this trial's confirmation would.
    pub async fn score(&self, solution: Option<&Path>) -> Result<Verdict, Error> {
        self.options.container.images.check()?;
        let task = task::load(&self.task)?;
        let version = trial::read_solution(&task, solution)?;
        let conditions = self.options.container.conditions(&task)?;
        Ok(Box::pin(trial::score(&task, &version, &conditions, &self.context())).await?.0.verdict)
    }
}

/// Continues the unfinished trial in `run_dir` with what is left of its budgets.
pub async fn resume(run_dir: impl AsRef<Path>) -> Result<Summary, Error> {
    Box::pin(team::resume(run_dir.as_ref(), &ResumeOptions::default(), &RunContext::default())).await
}

/// The trial in `run_dir` as it stands now. One whose runner died is [`crate::Status::Interrupted`].
pub fn read_summary(run_dir: impl AsRef<Path>) -> Result<Summary, Error> {
    Ok(Summary::of(run_dir.as_ref(), &record::read_state(run_dir.as_ref())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_grants_the_token_only_when_told_to() {
        let grants = |trial: Trial| trial.options.container.consent.grant;
        assert_eq!(grants(Trial::new("task")), []);
        assert_eq!(grants(Trial::new("task").grant_token()), [Grant::Token]);
    }
}
