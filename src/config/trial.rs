//! Everything that a trial needs, checked before anything is started.

use std::sync::Arc;

use super::harbor;
use super::model_access::ModelAccess;
use super::options::{Options, ResumeOptions};
use super::settings::{resumed_settings, settings};
use crate::domain::{Error, Result, Settings, SweepSlot, Task};
use crate::record::State;
use crate::task;

#[derive(Clone)]
pub struct TrialConfig {
    pub task: Arc<Task>,
    pub settings: Settings,
    /// The access to the model. A command has none, and nor does an agent that has stopped for good.
    pub model: Option<ModelAccess>,
    pub entry: Option<SweepSlot>,
}

impl TrialConfig {
    pub fn new(task: Arc<Task>, options: &Options) -> Result<Self> {
        let settings = settings(&task, options)?;
        options.container.consent.check_agent(&settings)?;
        Ok(Self { model: ModelAccess::find(&settings)?, task, settings, entry: None })
    }

    /// Loads a stored run's task again, and refuses one that has changed.
    pub fn resumed(state: &State, options: &ResumeOptions) -> Result<Self> {
        let facts = &state.start.task;
        let task =
            task::load_with(options.task.as_ref().unwrap_or(&facts.path), &facts.keys).map_err(
                |error| match options.task {
                    None => error.with_mend("if the task has moved, say where with --task"),
                    Some(_) => error,
                },
            )?;
        if task.hash != facts.hash {
            return Err(Error::usage(format!("the task {} has changed since this run began", task.source.display()))
                .with_mend("give --task a copy of it as it was, or start a new run"));
        }
        if let Some(reason) = state.why_not_resumable() {
            return Err(Error::usage(format!("this run cannot be resumed: {reason}")).with_mend("start a new run"));
        }
        state.check_metric(&task)?;
        harbor::check_resumed(state, &task, &options.consent)?;
        let settings = resumed_settings(state.start.settings.clone(), options)?;
        // A run directory may come from someone else, so what it says that the user allowed counts for nothing.
        options.consent.check(&task, &settings.conditions.egress, settings.conditions.local)?;
        let model = if state.stop_reason.is_none() {
            options.consent.check_agent(&settings)?;
            ModelAccess::find(&settings)?
        } else {
            None
        };
        Ok(Self { task: Arc::new(task), settings, model, entry: state.start.entry.clone() })
    }

    pub fn auth_source(&self) -> Option<String> {
        self.model.as_ref().map(|model| model.login.source.to_owned())
    }
}
