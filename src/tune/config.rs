//! Reads `tune.yaml` and merges it with the flags. Everything is checked before anything starts.

use std::path::Path;
use std::sync::Arc;

use clap::{Args, value_parser};
use serde_json::{Value, json};

use crate::advisor::{Optimizer, OptimizerOptions, SharedOptions};
use crate::config::options::skill;
use crate::config::{AgentOptions, Options, SubscriptionOptions};
use crate::domain::{Error, Result, Skill, Task};
use crate::record::roles::Role;
use crate::sweep::{self, Keys, Overrides, Reader, Sweep, SweepFile};
use crate::task;

const LISTS: [&str; 2] = ["train", "held_out"];
const DEFAULT_ROUNDS: u32 = 3;
const DEFAULT_EDITS: u32 = 3;
const DEFAULT_REPEATS: u32 = 3;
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
    /// Trials of each task, for each measurement; it takes 2 or more to tell a gain from noise [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(2..=100))]
    repeats: Option<u32>,
    /// Show the optimizer the training tasks' prompts and scores, and no traces
    #[arg(long)]
    scores_only: bool,
}

/// The flags of `sandbox tune`. Each overrides the key of the same name in the file.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct TuneOptions {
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
    /// The target's options, with the first skill.
    pub target: Options,
    pub optimizer: Optimizer,
    pub rounds: u32,
    pub max_edits: u32,
    pub repeats: u32,
    pub scores_only: bool,
    /// A sweep of all tasks, which never runs. Building it checks that the target can do each of them.
    pub every_task: Sweep,
    /// The hash of all that makes two rounds' scores comparable.
    pub fingerprint: String,
    /// The fingerprints of this tuning with fewer repeats, from which it can go on.
    smaller_fingerprints: Vec<String>,
}

impl TuneConfig {
    pub fn read(path: &Path, flags: TuneOptions) -> Result<Self> {
        let reader = Reader::open(path)?;
        let mut keys: Keys = reader.document.parse()?;
        let [train, held_out] = LISTS.map(|key| keys.remove(key));
        let others = [&LISTS[..], &["rounds", "max_edits", "repeats", "scores_only", "optimizer_*"]].concat();
        let file: FileKeys = reader.options("", &keys, &others)?;
        let (train, held_out) = (reader.tasks(LISTS[0], train)?, reader.tasks(LISTS[1], held_out)?);
        check_disjoint(&train, &held_out).map_err(|error| reader.document.blame(LISTS[1], error))?;

        let mut target = flags.shared.over(file.target);
        // A blank skill is set too, so that a target which cannot take a skill is refused now.
        target.skill = Some(flags.skill.or(target.skill).unwrap_or_default());
        // The overrides skip a command, but the optimizer needs the subscription's flags, so the command is set aside.
        let command = target.command.take();
        flags.overrides.apply(&mut target);
        target.command = command;
        let optimizer = Optimizer::new(&target, &flags.optimizer.or(file.optimizer))?;
        let target = without_model_options(target);

        let repeats = flags.schedule.repeats.or(file.schedule.repeats).unwrap_or(DEFAULT_REPEATS);
        let every_task = sweep_of(&[&train[..], &held_out].concat(), "target".into(), target.clone(), repeats)?;
        let fingerprint = |repeats: u32| {
            let pairs = every_task.tasks.iter().zip(&every_task.pairs).enumerate();
            let pairs = pairs.map(|(index, (task, pair))| {
                (task.name.clone(), json!([index < train.len(), task.value.hash, pair.fingerprint, repeats]))
            });
            task::hash::of_value(pairs.collect())
        };
        Ok(Self {
            fingerprint: fingerprint(repeats),
            smaller_fingerprints: (1..repeats).map(fingerprint).collect(),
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

    /// Whether this configuration can go on with a stored tuning that has this fingerprint.
    pub fn continues(&self, fingerprint: &str) -> bool {
        self.fingerprint == fingerprint || self.smaller_fingerprints.iter().any(|smaller| smaller == fingerprint)
    }

    pub fn target_role(&self) -> Role {
        Role::of(&self.every_task.pairs[0].settings)
    }

    pub fn max_trials(&self) -> usize {
        let in_a_round = self.train.len() + self.held_out.len();
        (self.held_out.len() + self.rounds as usize * in_a_round) * self.repeats as usize
    }
}

/// Builds the sweep in which the target, under `name`, does `tasks`.
pub fn sweep_of(tasks: &[Arc<Task>], name: String, target: Options, repeats: u32) -> Result<Sweep> {
    Sweep::new(
        SweepFile { tasks: tasks.to_vec(), agents: vec![(name, target)], repeats, references: Default::default() },
        &Overrides::default(),
    )
}

fn check_disjoint(train: &[Arc<Task>], held_out: &[Arc<Task>]) -> Result<()> {
    let seen = held_out.iter().find(|task| train.iter().any(|other| other.hash == task.hash));
    seen.map_or(Ok(()), |task| {
        Err(Error::usage(format!("{} is a training task too, so its traces would reach the optimizer", task.name))
            .with_mend("list it only once"))
    })
}

/// Clears the options about a model if the target is a command. They then apply to the optimizer alone.
fn without_model_options(target: Options) -> Options {
    if target.command.is_none() {
        return target;
    }
    let agent = AgentOptions { name: target.agent.name, ..AgentOptions::default() };
    Options {
        agent,
        script: None,
        upstream: None,
        silence_timeout: None,
        max_retries: None,
        subscription: SubscriptionOptions::default(),
        ..target
    }
}

/// Returns the JSON Schema of `tune.yaml`, given that of `task.yaml`.
pub fn schema(task: &Value) -> Value {
    let (mut schema, mut keys) = (sweep::schema(task), sweep::properties::<FileKeys>());
    keys.extend(LISTS.map(|key| (key.to_owned(), schema["properties"]["tasks"].clone())));
    schema["properties"] = keys.into();
    schema["required"] = json!(LISTS);
    schema["description"] = "Improves a skill. A flag of `run` as a key here applies to the target.".into();
    schema
}
