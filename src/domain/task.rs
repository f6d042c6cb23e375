//! A task, whatever format it was written in.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::harbor::Harbor;
use super::workflow::Workflow;
use super::{Egress, Format, Gpus, Grant, TaskKeys, Version};

/// A loaded, validated task. What serialises is the normalised task that `hash` covers, so host paths are skipped.
#[derive(Debug, Clone, Serialize)]
pub struct Task {
    /// Not hashed: it defaults to the folder's name, and a task may move.
    #[serde(skip)]
    pub name: String,
    pub description: String,
    pub solution: Solution,
    /// The best known score.
    pub reference_score: Option<f64>,
    /// Reported when nothing is valid.
    pub failure_score: f64,
    pub scorer: Scorer,
    pub environment: Environment,
    pub budgets: TaskBudgets,
    pub workflow: Workflow,
    /// What goes into `/eval`, sorted by name.
    pub files: Vec<TaskFile>,
    /// What joins `files` once it is fetched.
    pub downloads: Vec<Download>,
    #[serde(skip)]
    pub format: Format,
    /// The absolute path that, with `keys`, loads this task again.
    #[serde(skip)]
    pub source: PathBuf,
    /// What the user laid over the task's own files.
    #[serde(skip)]
    pub keys: TaskKeys,
    /// SHA-256, in hex, of the normalised task and its files.
    #[serde(skip)]
    pub hash: String,
}

impl Task {
    pub fn harbor(&self) -> Option<&Harbor> {
        match &self.scorer.program {
            ScorerProgram::Harbor(harbor) => Some(harbor),
            _ => None,
        }
    }

    /// Whether a confirmation sees more than a scoring beside the agent does.
    pub fn has_private_data(&self) -> bool {
        self.files.iter().any(|file| file.private) || self.environment.mounts.iter().any(|mount| mount.scorer_only)
    }

    /// What it asks of the host, besides its egress. Each text completes "the task asks".
    pub fn needs(&self) -> Vec<(Grant, String)> {
        let downloads = self.downloads.iter().map(|file| (Grant::Network, format!("to download {}", file.url)));
        let outside = self.environment.mounts.iter().filter_map(TaskMount::host_path);
        let mounts = outside.map(|path| (Grant::Mounts, format!("to read {}", path.display())));
        let variables =
            self.environment.forwarded.iter().map(|variable| (Grant::Env, format!("for your ${}", variable.from)));
        let docker = "for the engine's socket, with which its scorer can take over the machine";
        let docker = self.environment.docker_access.then(|| (Grant::Docker, docker.into()));
        let root = self.harbor().and_then(|harbor| harbor.needs_root.as_ref());
        let root = root.map(|why| (Grant::Root, format!("to be root in its container, because {why}")));
        downloads.chain(mounts).chain(variables).chain(docker).chain(root).collect()
    }
}

/// One regular file of a task.
#[derive(Debug, Clone, Serialize)]
pub struct TaskFile {
    /// Its path below `/eval`, with `/` between the parts.
    pub name: String,
    pub executable: bool,
    /// Named by `scorer.private`: present only when confirming.
    pub private: bool,
    /// Named by `scorer.hidden`: always present, and readable by the scorer alone.
    pub hidden: bool,
    pub sha256: String,
    #[serde(skip)]
    pub host_path: PathBuf,
}

impl TaskFile {
    /// Whether the agent may read it.
    pub fn is_open(&self) -> bool {
        !self.private && !self.hidden
    }
}

/// A file of the task's that lies on a server.
#[derive(Debug, Clone, Serialize)]
pub struct Download {
    #[serde(skip)]
    pub url: String,
    pub sha256: String,
    #[serde(skip)]
    pub size: Option<u64>,
    /// Its path below `/eval`, or that of the folder that it is unpacked as.
    pub name: String,
    pub unpack: bool,
    /// A file at that path in the task's folder, which serves if its hash is right.
    #[serde(skip)]
    pub copy: Option<PathBuf>,
}

/// A variable whose value is the host's.
#[derive(Debug, Clone, Serialize)]
pub struct Forwarded {
    pub name: String,
    /// Its name on the host.
    pub from: String,
    /// With none, the host must have it.
    pub default: Option<String>,
    pub scorer_only: bool,
}

/// Something that a container can read at a path of the task's choice.
#[derive(Debug, Clone, Serialize)]
pub struct TaskMount {
    pub source: MountedFrom,
    pub target: String,
    /// Present only when confirming, and readable by the scorer alone.
    pub scorer_only: bool,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MountedFrom {
    /// A file or folder of the task's own, by its name.
    Task(String),
    /// Outside the task's folder, and so outside its hash.
    Host(#[serde(skip)] PathBuf),
}

impl TaskMount {
    pub fn host_path(&self) -> Option<&PathBuf> {
        match &self.source {
            MountedFrom::Task(_) => None,
            MountedFrom::Host(path) => Some(path),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Solution {
    pub shape: SolutionKind,
    /// The version that the agent starts from. Its hash is what serialises.
    pub seed: Option<Version>,
}

/// What the agent hands in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum SolutionKind {
    /// `/workspace/solution<suffix>`. The suffix is empty or starts with a dot.
    File { suffix: String },
    /// `/workspace/solution/`.
    Folder,
    /// The whole state of its container, which is never stored.
    Container,
}

impl SolutionKind {
    /// The solution's name under `stem`: `solution.py`, or `best` for a folder.
    pub fn name(&self, stem: &str) -> String {
        match self {
            Self::File { suffix } => format!("{stem}{suffix}"),
            Self::Folder | Self::Container => stem.to_owned(),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Scorer {
    pub program: ScorerProgram,
    /// The limit for one whole scoring.
    pub timeout: Duration,
    /// The key of the result that is the score.
    pub metric: String,
    /// The score depends on speed.
    pub timed: bool,
    /// The solution's code may run in the evaluator's own process.
    pub shared: bool,
    /// The score of an evaluator that never gives `metric`.
    pub mean: Option<Mean>,
    /// The command is SkyDiscover's `evaluate.sh`, and its output is read by that tool's rules.
    pub is_benchmark: bool,
}

/// The mean of a result's numbers.
#[derive(Debug, Clone, Serialize)]
pub struct Mean {
    /// True and false count as 1 and 0.
    pub counts_switches: bool,
    pub except: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ScorerProgram {
    /// A file below `/eval` that defines `evaluate(path)`, or `evaluate_stage1` and its followers.
    Python { file: String, cascade: Option<Cascade> },
    /// Runs in `/eval` with the solution's path appended, and prints a JSON object as its last line.
    Command { argv: Vec<String> },
    /// `tests/test.sh`, run once on what the agent has left.
    Harbor(Box<Harbor>),
}

/// How a Python evaluator's stages are chained, if it has any.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Cascade {
    /// The score that lets a solution into stage 2, and into stage 3.
    pub thresholds: Vec<f64>,
    /// Any later stage is never called.
    pub most_stages: Option<u8>,
    /// A stage that takes longer is a failure.
    pub stage_seconds: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Environment {
    pub image: ImageSource,
    pub pip: Vec<String>,
    pub apt: Vec<String>,
    /// Variables for the agent and the scorer.
    pub env: BTreeMap<String, String>,
    /// Bytes.
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    /// Bytes that the agent may write.
    pub disk: Option<u64>,
    pub egress: Egress,
    pub mounts: Vec<TaskMount>,
    pub forwarded: Vec<Forwarded>,
    /// Variables for the scorer alone. No loader sets them: their values are the host's.
    #[serde(skip)]
    pub scorer_env: BTreeMap<String, String>,
    pub gpus: Option<Gpus>,
    /// The scorer may start sibling containers.
    pub docker_access: bool,
    /// The name of the scorer's cache of downloads, which tasks may share.
    pub cache: Option<String>,
    /// It cannot be containerised.
    pub local: bool,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageSource {
    Named(String),
    /// Both the file and its context lie within the task's folder, so the task's hash covers them.
    Dockerfile {
        #[serde(skip)]
        file: PathBuf,
        #[serde(skip)]
        context: PathBuf,
        /// The file's path from the task's folder.
        name: String,
    },
}

/// The task's own defaults for the agent's budgets.
#[derive(Debug, Clone, Default, Serialize)]
pub struct TaskBudgets {
    pub turns: Option<u32>,
    pub max_turns: Option<u32>,
    pub timeout: Option<Duration>,
    pub max_evaluations: Option<u32>,
}
