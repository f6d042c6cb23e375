//! What only a Harbor task has: tests that judge the container which the agent leaves.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::{Egress, Forwarded, ImageSource};

#[derive(Debug, Clone, Serialize)]
pub struct Harbor {
    /// With none, the image's.
    pub workdir: Option<String>,
    /// No Dockerfile reads `environment/`, so it is copied into the working directory.
    pub copies_environment: bool,
    pub agent: Phase,
    pub verifier: Phase,
    /// With none, the tests run in the agent's container.
    pub separate: Option<Separate>,
    pub artifacts: Vec<Artifact>,
    /// Run in the agent's container once it has stopped.
    pub collect: Vec<Collect>,
    /// Present if the task has `solution/solve.sh`.
    pub oracle: Option<Oracle>,
    /// Why it cannot work without root. It completes "the task asks to be root, because".
    pub needs_root: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Phase {
    /// As a Dockerfile's `USER` takes it. With none, the image's.
    pub user: Option<String>,
    pub egress: Egress,
    pub env: BTreeMap<String, String>,
}

/// The verifier's own container.
#[derive(Debug, Clone, Serialize)]
pub struct Separate {
    /// It holds the tests. With none, it is the task's image, and the tests are copied.
    pub image: Option<ImageSource>,
    /// It has an `[environment]` of its own, in place of the agent's.
    pub has_own_settings: bool,
    pub workdir: Option<String>,
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Artifact {
    pub source: String,
    pub exclude: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Collect {
    pub command: String,
    pub user: Option<String>,
    pub timeout: Duration,
}

#[derive(Debug, Clone, Serialize)]
pub struct Oracle {
    pub env: BTreeMap<String, String>,
    pub forwarded: Vec<Forwarded>,
}

/// Whether this `USER` is root whatever the image's passwd file says.
pub fn names_root(user: &str) -> bool {
    matches!(user.split(':').next(), Some("" | "root" | "0"))
}
