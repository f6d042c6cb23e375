//! The container that a task asks for: its image, limits, variables and mounts.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::domain::{Egress, Gpus};

#[derive(Debug, Clone, Serialize)]
pub struct Environment {
    pub image: ImageSource,
    pub pip: Vec<String>,
    pub apt: Vec<String>,
    /// The shell lines that run when the image is built.
    pub setup: Vec<String>,
    /// The variables for the agent and the scorer.
    pub env: BTreeMap<String, String>,
    /// The memory limit, in bytes.
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    /// The number of bytes that the agent may write.
    pub disk: Option<u64>,
    pub egress: Egress,
    pub mounts: Vec<TaskMount>,
    pub forwarded: Vec<Forwarded>,
    /// The variables for the scorer alone. No loader sets them, because their values are the host's.
    #[serde(skip)]
    pub scorer_env: BTreeMap<String, String>,
    pub gpus: Option<Gpus>,
    /// Whether the scorer may start sibling containers.
    pub docker_access: bool,
    /// The name of the scorer's cache of downloads, which tasks may share.
    pub cache: Option<String>,
    /// Whether the task must run as host processes, because it cannot be containerised.
    pub local: bool,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageSource {
    Named(String),
    /// A Dockerfile to build. The file and its context lie within the task's folder, so the task's hash covers them.
    Dockerfile {
        #[serde(skip)]
        file: PathBuf,
        #[serde(skip)]
        context: PathBuf,
        /// The file's path from the task's folder.
        name: String,
    },
}

/// A variable whose value is the host's.
#[derive(Debug, Clone, Serialize)]
pub struct Forwarded {
    pub name: String,
    /// The variable's name on the host.
    pub from: String,
    /// The value to use if the host lacks the variable. With `None`, the host must have it.
    pub default: Option<String>,
    pub scorer_only: bool,
}

/// A file or folder that is mounted read-only, at a path of the task's choice.
#[derive(Debug, Clone, Serialize)]
pub struct TaskMount {
    pub source: MountedFrom,
    pub target: String,
    /// Whether the mount is present only when confirming, and readable by the scorer alone.
    pub scorer_only: bool,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MountedFrom {
    /// A file or folder of the task's own, by its name.
    Task(String),
    /// A path outside the task's folder, which the task's hash does not cover.
    Host(#[serde(skip)] PathBuf),
}

impl Environment {
    /// Returns how many bytes the agent may write.
    pub fn disk_limit(&self) -> u64 {
        self.disk.unwrap_or(10 << 30)
    }
}

impl TaskMount {
    pub fn host_path(&self) -> Option<&PathBuf> {
        match &self.source {
            MountedFrom::Task(_) => None,
            MountedFrom::Host(path) => Some(path),
        }
    }
}
