//! A task, whatever format it was written in.

pub(super) mod adapter;
pub(super) mod environment;
pub(super) mod file;
pub(super) mod inferred;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

pub use self::adapter::{Adapter, CoralGrader};
pub use self::environment::{Environment, Forwarded, ImageSource, MountedFrom, TaskMount};
pub use self::file::{Download, TaskFile};
pub use self::inferred::{Inferred, Toolchain, ToolchainSource};
use super::harbor::Harbor;
use super::workflow::Workflow;
use super::{Direction, Format, Grant, Pattern, Protection, Repository, TaskKeys, Verdict, Version};

/// A loaded, validated task. Its serde form is what `hash` covers, so host paths are skipped, and no serde name may
/// change.
#[derive(Debug, Clone, Serialize)]
pub struct Task {
    /// The task's name in results. It is not hashed, because it defaults to the folder's name, and a task may move.
    #[serde(skip)]
    pub name: String,
    pub description: String,
    pub solution: Solution,
    /// The best known score.
    pub reference_score: Option<f64>,
    /// The score that is reported when no version is valid. It is infinite if the task has none.
    pub failure_score: f64,
    pub scorer: Scorer,
    pub environment: Environment,
    pub budgets: TaskBudgets,
    pub workflow: Workflow,
    /// The files that go into `/eval`, sorted by name.
    pub files: Vec<TaskFile>,
    /// The files that join `files` once they are fetched.
    pub downloads: Vec<Download>,
    #[serde(skip)]
    pub inferred: Inferred,
    #[serde(skip)]
    pub format: Format,
    /// The absolute path that, with `keys`, loads this task again.
    #[serde(skip)]
    pub source: PathBuf,
    /// The user's overrides of what the task's own files say.
    #[serde(skip)]
    pub keys: TaskKeys,
    /// The SHA-256, in hex, of the normalised task and its files.
    #[serde(skip)]
    pub hash: String,
}

impl Task {
    /// Returns the Harbor settings, if this is a Harbor task.
    pub fn harbor(&self) -> Option<&Harbor> {
        match &self.scorer.program {
            ScorerProgram::Harbor(harbor) => Some(harbor),
            _ => None,
        }
    }

    /// Returns the containers that run beside the agent's, and the agent's own, if the task describes any.
    pub fn services(&self) -> &[super::service::Service] {
        self.harbor().map_or(&[], |harbor| &harbor.services)
    }

    /// Returns the MCP servers that the task offers to the agent.
    pub fn mcp_servers(&self) -> &[super::harbor::McpServer] {
        self.harbor().map_or(&[], |harbor| &harbor.mcp_servers)
    }

    /// Whether a confirmation sees more than a scoring beside the agent does.
    pub fn has_private_data(&self) -> bool {
        self.files.iter().any(|file| file.private) || self.environment.mounts.iter().any(|mount| mount.scorer_only)
    }

    /// Whether the scorer can read something that the agent cannot.
    pub fn holds_back(&self) -> bool {
        let environment = &self.environment;
        self.has_private_data()
            || self.files.iter().any(|file| !file.is_open())
            || environment.cache.is_some()
            || environment.forwarded.iter().any(|variable| variable.scorer_only)
    }

    /// Returns every variable whose value is the host's, but for the oracle's.
    pub fn host_variables(&self) -> impl Iterator<Item = &Forwarded> {
        self.environment.forwarded.iter().chain(self.harbor().into_iter().flat_map(Harbor::service_variables))
    }

    /// Returns what the task asks of the host, besides its egress. Each text completes "the task asks".
    pub fn needs(&self) -> Vec<(Grant, String)> {
        let downloads = self.downloads.iter().map(|file| (Grant::Network, format!("to download {}", file.url)));
        let outside = self.environment.mounts.iter().filter_map(TaskMount::host_path);
        let repository = self.solution.repository.iter().filter(|repository| repository.is_outside);
        let outside = outside.chain(repository.map(|repository| &repository.base.folder)).chain(&self.inferred.outside);
        let mounts = outside.map(|path| (Grant::Mounts, format!("to read {}", path.display())));
        let variables = self.host_variables().map(|variable| (Grant::Env, format!("for your ${}", variable.from)));
        let docker = "for the engine's socket, with which its scorer can take over the machine";
        let docker = self.environment.docker_access.then(|| (Grant::Docker, docker.into()));
        let root = self.harbor().and_then(|harbor| harbor.needs_root.as_ref());
        let root = root.map(|why| (Grant::Root, format!("to be root in its container, because {why}")));
        downloads.chain(mounts).chain(variables).chain(docker).chain(root).collect()
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Solution {
    pub shape: SolutionKind,
    /// The version that the agent starts from. It serialises as its hash.
    pub seed: Option<Version>,
    /// The seed's path below `/eval`.
    #[serde(skip)]
    pub seed_name: Option<String>,
    /// The files that the versions of a [`SolutionKind::Repository`] are patches against.
    pub repository: Option<Arc<Repository>>,
    pub protection: Protection,
}

impl Solution {
    /// Returns a solution of this shape that has no seed.
    pub fn unseeded(shape: SolutionKind) -> Self {
        Self { shape, seed: None, seed_name: None, repository: None, protection: Protection::default() }
    }
}

/// The form of what the agent delivers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum SolutionKind {
    /// The file `/workspace/solution<suffix>`. The suffix is empty or starts with a dot.
    File { suffix: String },
    /// The folder `/workspace/solution/`.
    Folder,
    /// The git repository `/workspace/solution/`. Its versions are patches.
    Repository,
    /// The whole state of the agent's container, which is never stored.
    Container,
}

impl SolutionKind {
    /// Returns the solution's file name for `stem`, such as `solution.py`, or `best` for a folder.
    pub fn name(&self, stem: &str) -> String {
        match self {
            Self::File { suffix } => format!("{stem}{suffix}"),
            Self::Repository => format!("{stem}.patch"),
            Self::Folder | Self::Container => stem.to_owned(),
        }
    }

    /// Returns the name for `stem` of what the agent and the scorer work on, which for a repository is a folder.
    pub fn working_name(&self, stem: &str) -> String {
        if *self == Self::Repository { stem.to_owned() } else { self.name(stem) }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Scorer {
    pub program: ScorerProgram,
    /// The limit for one whole scoring.
    pub timeout: Duration,
    /// The key of the result that is the score, or [`Scorer::MEAN`].
    pub metric: String,
    /// What picks the score out of a program's output, in place of a JSON result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<Pattern>,
    #[serde(skip_serializing_if = "Direction::is_default")]
    pub direction: Direction,
    /// The number of scorings whose mean is a score.
    #[serde(skip_serializing_if = "is_one")]
    pub repeats: u32,
    /// Whether the score depends on speed.
    pub timed: bool,
    /// Whether the solution's code may run in the evaluator's own process.
    pub shared: bool,
    /// Whether the task or the user asked for the seal by name. That is no part of the hash, since it is the default.
    #[serde(skip)]
    pub is_seal_chosen: bool,
    /// How the task's own tool would average its results. It is used only if `metric` asks for the mean.
    pub mean: Option<Mean>,
    #[serde(skip)]
    pub metric_choice: MetricChoice,
    /// Whether the command is SkyDiscover's `evaluate.sh`, whose output is read by that tool's rules.
    pub is_benchmark: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter: Option<Adapter>,
}

fn is_one(count: &u32) -> bool {
    *count == 1
}

impl Scorer {
    pub const DEFAULT_METRIC: &str = "combined_score";
    /// The key that is the score of a scorer that has no [`Self::DEFAULT_METRIC`].
    pub const SCORE: &str = "score";
    /// The metric that asks for the mean of a result's numbers, unless the seed's result has such a key.
    pub const MEAN: &str = "mean";

    /// Whether two scorings of one version are expected to differ.
    pub fn is_noisy(&self) -> bool {
        self.timed || self.repeats > 1
    }

    /// Whether a stored verdict dates from when the mean of several numbers stood in for a missing score. The task's
    /// hash does not tell, since it has stayed the same.
    pub fn was_averaged(&self, verdict: &Verdict) -> bool {
        let rule = self.mean.as_ref().filter(|_| self.metric == Self::DEFAULT_METRIC);
        let Some((rule, Some(score))) = rule.zip(verdict.metrics.get(Self::DEFAULT_METRIC).copied()) else {
            return false;
        };
        let counted = verdict.metrics.iter().filter(|(key, _)| **key != self.metric && !rule.except.contains(key));
        let numbers: Vec<f64> = counted.filter_map(|(_, number)| *number).collect();
        let count = |value: f64| numbers.iter().filter(|number| **number == value).count();
        // A stored 0 or 1 may have been a boolean, which the mean may have left out.
        let is_mean_without = |zeros: usize, ones: usize| {
            let left = numbers.len() - zeros - ones;
            let mean = (numbers.iter().sum::<f64>() - ones as f64) / left as f64;
            left > 1 && (mean - score).abs() <= 1e-9 * score.abs().max(1.0)
        };
        (0..=count(0.0)).any(|zeros| (0..=count(1.0)).any(|ones| is_mean_without(zeros, ones)))
    }
}

/// Who decides which number is the score.
#[derive(Debug, Clone, PartialEq)]
pub enum MetricChoice {
    /// The task does, by [`Scorer::metric`].
    Fixed,
    /// The seed's result does. If there is none, or it reports a failure, the metric is `fallback`.
    BySeed { fallback: Option<String> },
}

/// The mean of a result's numbers.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Mean {
    /// Whether true and false count, as 1 and 0.
    pub counts_switches: bool,
    /// The keys that are left out of the mean.
    pub except: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ScorerProgram {
    /// A file below `/eval` that defines `evaluate(path)`, or `evaluate_stage1` and the later stages.
    Python { file: String, cascade: Option<Cascade> },
    /// A program that runs in `/eval` with the solution's path appended, and prints a JSON object as its last line.
    Command { argv: Vec<String> },
    /// Shell lines that run in the solution's folder, as the solution's user. The last is timed.
    Bench(BenchSteps),
    /// Harbor's `tests/test.sh`, which runs once on what the agent has left.
    Harbor(Box<Harbor>),
}

#[derive(Debug, Clone, Serialize)]
pub struct BenchSteps {
    pub build: Option<String>,
    pub test: Option<String>,
    pub bench: String,
}

impl BenchSteps {
    /// Returns each step's name and shell line, in the order in which they run.
    pub fn lines(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let steps = [("build", self.build.as_deref()), ("test", self.test.as_deref()), ("bench", Some(&*self.bench))];
        steps.into_iter().filter_map(|(name, line)| Some((name, line?)))
    }
}

/// How a Python evaluator's stages are chained, if it has any.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Cascade {
    /// The scores that let a solution into stage 2, and into stage 3.
    pub thresholds: Vec<f64>,
    /// The number of the last stage that may be called.
    pub most_stages: Option<u8>,
    /// The time limit for one stage, past which the scoring fails.
    pub stage_seconds: Option<f64>,
}

/// The task's own defaults for the agent's budgets.
#[derive(Debug, Clone, Default, Serialize)]
pub struct TaskBudgets {
    pub turns: Option<u32>,
    pub max_turns: Option<u32>,
    pub timeout: Option<Duration>,
    pub max_evaluations: Option<u32>,
}
