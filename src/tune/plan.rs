//! Reading `tune.yaml` and weighing it against the flags. All is checked before anything starts.

use std::path::Path;
use std::sync::Arc;

use clap::{Args, value_parser};
use serde_json::{Value, json};

use crate::advisor::{Optimizer, OptimizerOptions, SharedOptions};
use crate::config::options::skill;
use crate::config::{AgentOptions, Options};
use crate::domain::{Error, Result, Skill, Task};
use crate::record::roles::Role;
use crate::sweep::{self, Keys, Overrides, Reader, Sweep, SweepFile};
use crate::task;

const LISTS: [&str; 2] = ["train", "held_out"];
const DEFAULT_ROUNDS: u32 = 3;
const DEFAULT_EDITS: u32 = 3;
pub const MAX_ROUNDS: u32 = 100;

#[derive(Args)]
#[command(about = None, long_about = None, next_help_heading = "Rounds")]
struct Schedule {
    /// How often the optimizer proposes edits [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_ROUNDS.into()))]
    rounds: Option<u32>,
    /// The most edits in a round [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10))]
    max_edits: Option<u32>,
    /// Trials of each task, for each measurement [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100))]
    repeats: Option<u32>,
    /// Show the optimizer the training tasks' briefs and scores, and no traces
    #[arg(long)]
    scores_only: bool,
}

/// Each beats its key.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Flags {
    #[command(flatten)]
    schedule: Schedule,
    /// The skill to start from [default: none]
    #[arg(long, value_name = "FILE", value_parser = skill)]
    skill: Option<Skill>,
    #[command(flatten)]
    shared: SharedOptions,
    #[command(flatten)]
    optimizer: OptimizerOptions,
    #[command(flatten)]
    overrides: Overrides,
}

#[derive(Args)]
struct FileKeys {
    #[command(flatten)]
    schedule: Schedule,
    #[command(flatten)]
    target: Options,
    #[command(flatten)]
    optimizer: OptimizerOptions,
}

pub struct TuneConfig {
    pub train: Vec<Arc<Task>>,
    pub held_out: Vec<Arc<Task>>,
    /// With the first skill.
    pub target: Options,
    pub optimizer: Optimizer,
    pub rounds: u32,
    pub max_edits: u32,
    pub repeats: u32,
    pub scores_only: bool,
    /// Never run: it is the proof that the target can do them all.
    pub every_task: Sweep,
    pub fingerprint: String,
}

impl TuneConfig {
    pub fn read(path: &Path, flags: Flags) -> Result<Self> {
        let reader = Reader::open(path)?;
        let mut keys: Keys = reader.document.parse()?;
        let [train, held_out] = LISTS.map(|key| keys.remove(key));
        let others = [&LISTS[..], &["rounds", "max_edits", "repeats", "scores_only", "optimizer_*"]].concat();
        let file: FileKeys = reader.options("", &keys, &others)?;
        let (train, held_out) = (reader.tasks(LISTS[0], train)?, reader.tasks(LISTS[1], held_out)?);
        check_apart(&train, &held_out).map_err(|error| reader.document.blame(LISTS[1], error))?;

        let mut target = flags.shared.over(file.target);
        // Even if blank, so that a target which can have none is refused now.
        target.skill = Some(flags.skill.or(target.skill).unwrap_or_default());
        // Even for a command, since the optimizer has a plan to spend.
        let command = target.command.take();
        flags.overrides.apply(&mut target);
        target.command = command;
        let optimizer = Optimizer::new(&target, &flags.optimizer.or(file.optimizer))?;
        let target = without_the_optimizers(target);

        let repeats = flags.schedule.repeats.or(file.schedule.repeats).unwrap_or(1);
        let every_task = sweep_of(&[&train[..], &held_out].concat(), "target".into(), target.clone(), repeats)?;
        let pairs = every_task.tasks.iter().zip(&every_task.pairs).enumerate();
        let pairs = pairs.map(|(place, (task, pair))| {
            (task.name.clone(), json!([place < train.len(), task.value.hash, pair.fingerprint, repeats]))
        });
        Ok(Self {
            fingerprint: task::hash::of_value(pairs.collect()),
            rounds: flags.schedule.rounds.or(file.schedule.rounds).unwrap_or(DEFAULT_ROUNDS),
            max_edits: flags.schedule.max_edits.or(file.schedule.max_edits).unwrap_or(DEFAULT_EDITS),
            scores_only: flags.schedule.scores_only || file.schedule.scores_only,
            train,
            held_out,
            target,
            optimizer,
            repeats,
            every_task,
        })
    }

    pub fn target_role(&self) -> Role {
        Role::of(&self.every_task.pairs[0].settings)
    }

    pub fn most_trials(&self) -> usize {
        let in_a_round = self.train.len() + self.held_out.len();
        (self.held_out.len() + self.rounds as usize * in_a_round) * self.repeats as usize
    }
}

pub fn sweep_of(tasks: &[Arc<Task>], name: String, target: Options, repeats: u32) -> Result<Sweep> {
    Sweep::new(SweepFile { tasks: tasks.to_vec(), agents: vec![(name, target)], repeats }, &Overrides::default())
}

fn check_apart(train: &[Arc<Task>], held_out: &[Arc<Task>]) -> Result<()> {
    let seen = held_out.iter().find(|task| train.iter().any(|other| other.hash == task.hash));
    seen.map_or(Ok(()), |task| {
        Err(Error::usage(format!("{} is a training task too, so its traces would reach the optimizer", task.name))
            .with_mend("list it only once"))
    })
}

/// Beside a command, what is said of a model for both roles is said of the optimizer alone.
fn without_the_optimizers(target: Options) -> Options {
    if target.command.is_none() {
        return target;
    }
    let (script, upstream, silence_timeout, max_retries, plan) = Default::default();
    let agent = AgentOptions { name: target.agent.name, ..AgentOptions::default() };
    Options { agent, script, upstream, silence_timeout, max_retries, plan, ..target }
}

/// The JSON Schema of the file. `task` is that of `task.yaml`.
pub fn schema(task: &Value) -> Value {
    let (mut schema, mut keys) = (sweep::schema(task), sweep::properties::<FileKeys>());
    keys.extend(LISTS.map(|key| (key.to_owned(), schema["properties"]["tasks"].clone())));
    schema["properties"] = keys.into();
    schema["required"] = json!(LISTS);
    schema["description"] = "Improves a skill. A flag of `run` as a key here applies to the target.".into();
    schema
}
