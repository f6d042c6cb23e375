//! The parts that only a Harbor task has. Its tests score the container as the agent leaves it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Egress;
use super::service::{Healthcheck, Service};
use super::task::environment::{Forwarded, ImageSource};
use super::task::file::TaskFile;

#[derive(Debug, Clone, Serialize)]
pub struct Harbor {
    /// The working directory. `None` means the image's.
    pub workdir: Option<String>,
    /// Whether `environment/` is copied into the working directory, as it is when no Dockerfile reads it.
    pub copies_environment: bool,
    pub agent: Phase,
    pub verifier: Phase,
    /// The verifier's own container. With `None`, the tests run in the agent's container.
    pub separate: Option<Separate>,
    pub artifacts: Vec<Artifact>,
    /// The commands to run in the agent's container once the agent has stopped.
    pub collect: Vec<Collect>,
    /// The settings for `solution/solve.sh`, if the task has that script.
    pub oracle: Option<Oracle>,
    /// The reason that the task cannot work without root. It completes "the task asks to be root, because".
    pub needs_root: Option<String>,
    /// The check that must pass before the agent starts.
    pub healthcheck: Option<Healthcheck>,
    pub mcp_servers: Vec<McpServer>,
    /// The folder in the container whose folders are skills.
    pub skills_dir: Option<String>,
    /// The steps of a multi-step task. Any other task has none.
    pub steps: Vec<Step>,
    /// Whether the reward is that of the last step that ran, and not the mean.
    pub counts_last_step: bool,
    /// The services of the Compose file, the agent's among them. Each follows those that it depends on.
    pub services: Vec<Service>,
    /// This is not hashed, so that a task keeps the hash that it had when these were left out.
    #[serde(skip)]
    pub unlisted: Unlisted,
}

impl Harbor {
    /// Returns the variables that the services take from the host.
    pub fn service_variables(&self) -> impl Iterator<Item = &Forwarded> {
        self.services.iter().flat_map(|service| &service.forwarded)
    }
}

/// What `environment/` holds that a task's listing leaves out: `.git`, Python's caches and empty folders.
#[derive(Debug, Clone, Default)]
pub struct Unlisted {
    pub files: Vec<TaskFile>,
    pub folders: Vec<String>,
}

/// One step of a multi-step task. The agent begins a new conversation for each, in the same container.
#[derive(Debug, Clone, Serialize)]
pub struct Step {
    pub name: String,
    pub instruction: String,
    pub agent_timeout: Option<Duration>,
    pub verifier_timeout: Option<Duration>,
    pub verifier_env: BTreeMap<String, String>,
    /// The least value of each reward with which the trial goes on.
    pub min_reward: BTreeMap<String, f64>,
    pub healthcheck: Option<Healthcheck>,
    pub artifacts: Vec<Artifact>,
}

impl Step {
    /// Returns the path, from the task's folder, of one of this step's files or folders.
    pub fn path(&self, name: &str) -> String {
        format!("steps/{}/{name}", self.name)
    }
}

/// A server whose tools the agent's CLI is given.
#[derive(Debug, Clone, Serialize)]
pub struct McpServer {
    pub name: String,
    #[serde(flatten)]
    pub transport: McpTransport,
}

/// How an MCP server is reached. Its serde form is an entry of the usual `mcpServers` map.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum McpTransport {
    Stdio { command: String, args: Vec<String> },
    Http { url: String, headers: BTreeMap<String, String> },
    Sse { url: String, headers: BTreeMap<String, String> },
}

/// The containers of an unfinished trial, saved so that it can be resumed. The key is a service's name.
pub type Snapshots = BTreeMap<String, Snapshot>;

/// The files of one container.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The image that holds all but its volumes.
    pub image: String,
    /// The paths of its volumes. The run directory has an archive of each.
    pub volumes: Vec<String>,
}

/// The user, network and variables of the agent, or of the verifier.
#[derive(Debug, Clone, Serialize)]
pub struct Phase {
    /// The user, as a Dockerfile's `USER` takes it. `None` means the image's.
    pub user: Option<String>,
    pub egress: Egress,
    pub env: BTreeMap<String, String>,
}

/// The verifier's own container.
#[derive(Debug, Clone, Serialize)]
pub struct Separate {
    /// The image that holds the tests. With `None`, the task's image is used, and the tests are copied in.
    pub image: Option<ImageSource>,
    /// Whether the verifier has an `[environment]` of its own, in place of the agent's.
    pub has_own_settings: bool,
    pub workdir: Option<String>,
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
}

/// A path that is copied out of the agent's container.
#[derive(Debug, Clone, Serialize)]
pub struct Artifact {
    pub source: String,
    pub exclude: Vec<String>,
    /// The service that holds it, unless the agent's container does.
    pub service: Option<String>,
}

/// A command that runs in the agent's container before the artifacts are copied out.
#[derive(Debug, Clone, Serialize)]
pub struct Collect {
    pub command: String,
    pub user: Option<String>,
    pub timeout: Duration,
    /// The service in which it runs, unless it runs in the agent's container.
    pub service: Option<String>,
}

/// The variables for the task's reference solution.
#[derive(Debug, Clone, Serialize)]
pub struct Oracle {
    pub env: BTreeMap<String, String>,
    pub forwarded: Vec<Forwarded>,
}

/// Whether this `USER` is root whatever the image's passwd file says.
pub fn names_root(user: &str) -> bool {
    matches!(user.split(':').next(), Some("" | "root" | "0"))
}
