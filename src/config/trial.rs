//! Everything that a trial needs, checked before anything is started.

use std::sync::Arc;

use super::harbor;
use super::model_access::ModelAccess;
use super::options::{Consent, Options, ResumeOptions};
use super::settings::{resumed_settings, settings};
use crate::domain::{Error, Membership, Result, Search, Settings, SweepSlot, Task};
use crate::record::State;
use crate::task;

#[derive(Clone)]
pub struct TrialConfig {
    pub task: Arc<Task>,
    pub settings: Settings,
    /// The access to the model. A command has none, and nor does an agent that has stopped for good.
    pub model: Option<ModelAccess>,
    /// The same for each member, if this is a team.
    pub members: Vec<Option<ModelAccess>>,
    pub entry: Option<SweepSlot>,
}

impl TrialConfig {
    pub fn new(task: Arc<Task>, options: &Options) -> Result<Self> {
        let settings = settings(&task, options)?;
        Self::without_model(task, settings, None).with_model(&options.container.consent)
    }

    pub fn without_model(task: Arc<Task>, settings: Settings, entry: Option<SweepSlot>) -> Self {
        Self { task, settings, model: None, members: Vec::new(), entry }
    }

    fn with_model(self, consent: &Consent) -> Result<Self> {
        let find = |settings: &Settings| consent.check_agent(settings).and_then(|()| ModelAccess::find(settings));
        let members = self.settings.search.members.iter().map(find).collect::<Result<_>>()?;
        Ok(Self { model: find(&self.settings)?, members, ..self })
    }

    /// Returns this configuration for the stored run in `state`. An agent that has stopped for good needs no model.
    pub fn for_state(self, state: &State) -> Self {
        Self { model: self.model.filter(|_| state.stop_reason.is_none()), ..self }
    }

    /// Returns the configuration of each member's own trial. Only the team confirms.
    pub fn member_configs(&self) -> impl Iterator<Item = Self> {
        let team = &self.settings;
        (1..).zip(team.search.members.iter().zip(&self.members)).map(|(number, (own, model))| {
            let member = Some(Membership { number, team_size: self.members.len() as u32 });
            let settings = Settings {
                usage_policy: team.usage_policy,
                conditions: team.conditions.clone(),
                confirm: false,
                search: Search { members: Vec::new(), member, ..team.search.clone() },
                ..own.clone()
            };
            Self { model: model.clone(), ..Self::without_model(self.task.clone(), settings, None) }
        })
    }

    /// Loads a stored run's task again, and refuses one that has changed.
    pub fn resumed(state: &State, options: &ResumeOptions) -> Result<Self> {
        if state.start.settings.search.member.is_some() {
            return Err(Error::usage("this run is one member of a team").with_mend("resume the team's directory"));
        }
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
        let config = Self::without_model(Arc::new(task), settings, state.start.entry.clone());
        if state.stop_reason.is_none() { config.with_model(&options.consent) } else { Ok(config) }
    }

    pub fn auth_source(&self) -> Option<String> {
        self.model.as_ref().map(|model| model.login.source.to_owned())
    }
}
