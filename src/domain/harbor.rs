//! The parts that only a Harbor task has. Its tests score the container as the agent leaves it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::Egress;
use super::task::environment::{Forwarded, ImageSource};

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
}

/// A command that runs in the agent's container before the artifacts are copied out.
#[derive(Debug, Clone, Serialize)]
pub struct Collect {
    pub command: String,
    pub user: Option<String>,
    pub timeout: Duration,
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
