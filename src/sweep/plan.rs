//! The plan of a sweep: all its trials, checked before any of them starts.

use std::collections::HashMap;
use std::sync::Arc;

use super::file::SweepFile;
use super::keys::Overrides;
use crate::config::{self, Options, TrialConfig};
use crate::domain::{Error, References, Result, Selection, Settings, Task, text};
use crate::record;

const MAX_TRIALS: usize = 1_000_000;

pub struct Sweep {
    pub tasks: Vec<Named<Arc<Task>>>,
    pub agents: Vec<Named<Options>>,
    pub repeats: u32,
    pub references: References,
    /// One entry for each task and agent, ordered by task and then by agent.
    pub pairs: Vec<Pair>,
}

/// A task or an agent, with its name and the name of its folder in the sweep's directory.
pub struct Named<T> {
    pub name: String,
    pub folder: String,
    pub value: T,
}

/// The settings that all repeats of one task and one agent share.
pub struct Pair {
    pub settings: Settings,
    pub fingerprint: String,
}

/// Identifies a trial by the indices of its task and its agent, and by its repeat, which counts from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TrialId {
    pub task: usize,
    pub agent: usize,
    pub repeat: u32,
}

impl Sweep {
    pub fn new(file: SweepFile, overrides: &Overrides) -> Result<Self> {
        let count = file.tasks.len().saturating_mul(file.agents.len()).saturating_mul(file.repeats as usize);
        if count > MAX_TRIALS {
            return Err(Error::usage(format!("{count} trials are past a sweep's limit of {MAX_TRIALS}"))
                .with_mend("split it into several"));
        }
        let tasks = named("tasks", record::task_folder, file.tasks.into_iter().map(|task| (task.name.clone(), task)))?;
        let mut agents = named("agents", text::file_name, file.agents)?;
        for agent in &mut agents {
            overrides.apply(&mut agent.value);
        }
        let mut pairs = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            for agent in &agents {
                let about = |error: Error| error.about(format!("the agent `{}` on {}", agent.name, task.name));
                // The login and the script are the same for every task, so they are checked only with the first.
                if index == 0 {
                    TrialConfig::new(task.value.clone(), &agent.value).map_err(about)?;
                }
                let settings = config::settings(&task.value, &agent.value).map_err(about)?;
                pairs.push(Pair { fingerprint: config::fingerprint(&settings).map_err(about)?, settings });
            }
        }
        Ok(Self { tasks, agents, repeats: file.repeats, references: file.references, pairs })
    }

    /// Lists every trial in running order. The agents alternate, and take turns at going first, so that any drift over
    /// time affects all alike.
    pub fn cells(&self) -> impl Iterator<Item = TrialId> {
        let (tasks, agents) = (self.tasks.len(), self.agents.len());
        let rounds = (1..=self.repeats).flat_map(move |repeat| (0..tasks).map(move |task| (repeat, task)));
        rounds.flat_map(move |(repeat, task)| {
            (0..agents).map(move |position| TrialId {
                task,
                agent: (position + task + repeat as usize - 1) % agents,
                repeat,
            })
        })
    }

    /// Lists one trial of each task and agent.
    pub fn first_repeats(&self) -> impl Iterator<Item = TrialId> {
        self.cells().take_while(|id| id.repeat == 1)
    }

    /// Returns an agent's settings on the first task. Its CLI, model and usage policy are the same on every task.
    pub fn agent_settings(&self, agent: usize) -> &Settings {
        &self.pairs[agent].settings
    }

    /// Returns the account whose usage limits an agent meets. That is the name of its CLI, since each has one login.
    pub fn account(&self, agent: usize) -> &str {
        &self.agent_settings(agent).agent
    }

    pub fn pair(&self, id: TrialId) -> &Pair {
        &self.pairs[id.task * self.agents.len() + id.agent]
    }

    /// Compiles the patterns of `flag`, each of which must match a trial.
    pub fn select(&self, flag: &str, patterns: &[String]) -> Result<Selection> {
        Selection::new(flag, patterns, || self.cells().map(|id| self.path(id)), "--dry-run")
    }

    /// Returns the trial's path, relative to the sweep's directory.
    pub fn path(&self, id: TrialId) -> String {
        format!("{}/{}/{}", self.tasks[id.task].folder, self.agents[id.agent].folder, id.repeat)
    }
}

/// Gives each item a folder name, and refuses two that would share one.
fn named<T>(
    what: &str,
    folder_of: fn(&str) -> String,
    items: impl IntoIterator<Item = (String, T)>,
) -> Result<Vec<Named<T>>> {
    // Names are compared in lower case, because some file systems ignore case.
    let mut taken = HashMap::<String, String>::new();
    let name = |(name, value): (String, T)| {
        let folder = folder_of(&name);
        match taken.insert(folder.to_lowercase(), name.clone()) {
            None => Ok(Named { name, folder, value }),
            Some(other) => {
                Err(Error::usage(format!("two {what}, `{other}` and `{name}`, would share the folder {folder}"))
                    .with_mend("give one of them another `name` in the sweep's file"))
            }
        }
    };
    items.into_iter().map(name).collect()
}
