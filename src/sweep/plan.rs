//! Every trial of a sweep, checked before any starts.

use std::collections::HashMap;
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};

use super::{Overrides, SweepFile};
use crate::config::{self, Options, TrialConfig};
use crate::domain::{Error, Result, Settings, Task, text};
use crate::record::sweep::FILE;

const MAX_TRIALS: usize = 1_000_000;

pub struct Sweep {
    pub tasks: Vec<Named<Arc<Task>>>,
    pub agents: Vec<Named<Options>>,
    pub repeats: u32,
    /// For each task, each agent.
    pub pairs: Vec<Pair>,
}

pub struct Named<T> {
    pub name: String,
    pub folder: String,
    pub value: T,
}

pub struct Pair {
    pub settings: Settings,
    pub fingerprint: String,
}

/// One trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cell {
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
        let tasks = named("tasks", file.tasks.into_iter().map(|task| (task.name.clone(), task)))?;
        let mut agents = named("agents", file.agents)?;
        agents.iter_mut().for_each(|agent| overrides.apply(&mut agent.value));
        let mut pairs = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            for agent in &agents {
                let about = |error: Error| error.about(format!("the agent `{}` on {}", agent.name, task.name));
                // A login and a script are the same for every task.
                if index == 0 {
                    TrialConfig::new(task.value.clone(), &agent.value).map_err(about)?;
                }
                let settings = config::settings(&task.value, &agent.value).map_err(about)?;
                pairs.push(Pair { fingerprint: config::fingerprint(&settings).map_err(about)?, settings });
            }
        }
        Ok(Self { tasks, agents, repeats: file.repeats, pairs })
    }

    /// The agents take turns, and turns at going first, so that whatever drifts with time hits all alike.
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        let (tasks, agents) = (self.tasks.len(), self.agents.len());
        let rounds = (1..=self.repeats).flat_map(move |repeat| (0..tasks).map(move |task| (repeat, task)));
        rounds.flat_map(move |(repeat, task)| {
            (0..agents).map(move |turn| Cell { task, agent: (turn + task + repeat as usize - 1) % agents, repeat })
        })
    }

    pub fn pair(&self, cell: Cell) -> &Pair {
        &self.pairs[cell.task * self.agents.len() + cell.agent]
    }

    /// From the sweep's directory.
    pub fn path(&self, cell: Cell) -> String {
        format!("{}/{}/{}", self.tasks[cell.task].folder, self.agents[cell.agent].folder, cell.repeat)
    }
}

fn named<T>(what: &str, items: impl IntoIterator<Item = (String, T)>) -> Result<Vec<Named<T>>> {
    // Some file systems ignore case.
    let mut taken = HashMap::from([FILE, "report.html"].map(|name| (name.to_owned(), name.to_owned())));
    let name = |(name, value): (String, T)| {
        let folder = text::file_name(&name);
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

/// Globs over `task/agent/repeat`. One that matches a folder takes all below it.
#[derive(Default)]
pub struct Selection(Vec<GlobMatcher>);

impl Selection {
    /// Refuses a glob that matches no trial, since that is a slip.
    pub fn new(flag: &str, patterns: &[String], sweep: &Sweep) -> Result<Self> {
        let read = |pattern: &String| {
            let glob = GlobBuilder::new(pattern.trim_end_matches('/')).literal_separator(true).build();
            let glob = glob.map_err(|error| Error::usage(format!("{flag}: {error}")))?.compile_matcher();
            let one = Self(vec![glob.clone()]);
            if sweep.cells().any(|cell| one.takes(&sweep.path(cell))) {
                return Ok(glob);
            }
            Err(Error::usage(format!("{flag} {} matches no trial", text::one_line(pattern, 200)))
                .with_mend("write it like TASK, '*/AGENT' or TASK/AGENT/1; --dry-run lists the trials"))
        };
        patterns.iter().map(read).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn takes(&self, path: &str) -> bool {
        let mut places = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        places.any(|place| self.0.iter().any(|glob| glob.is_match(place)))
    }
}
