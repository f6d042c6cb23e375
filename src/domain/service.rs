//! The services of a Compose file.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::task::environment::{Forwarded, ImageSource};

/// The name of the service in which the agent works.
pub const MAIN: &str = "main";

/// One service. Whatever is `None` is as its image has it.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Service {
    pub name: String,
    /// The image of any service but [`MAIN`], whose image is the task's.
    pub image: Option<ImageSource>,
    pub entry_point: Option<Vec<String>>,
    pub command: Option<Vec<String>>,
    pub env: BTreeMap<String, String>,
    pub forwarded: Vec<Forwarded>,
    pub workdir: Option<String>,
    pub user: Option<String>,
    pub healthcheck: Option<Healthcheck>,
    pub depends_on: BTreeMap<String, Condition>,
    pub networks: Vec<ServiceNetwork>,
    pub volumes: Vec<ServiceVolume>,
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    pub shared_memory: Option<u64>,
    pub restart: Option<Restart>,
}

/// What a service waits for in another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    #[default]
    #[serde(rename = "service_started")]
    Started,
    #[serde(rename = "service_healthy")]
    Healthy,
    #[serde(rename = "service_completed_successfully")]
    Completed,
}

/// When a service's program is started again.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Restart {
    Always,
    OnFailure,
}

/// A service's place on one of the trial's networks.
#[derive(Debug, Clone, Serialize)]
pub struct ServiceNetwork {
    pub name: String,
    /// The host names by which the others reach the service there.
    pub aliases: Vec<String>,
    /// Whether the network has no way out, even if the trial has.
    pub is_internal: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct ServiceVolume {
    pub source: VolumeSource,
    pub target: String,
    pub read_only: bool,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum VolumeSource {
    /// A volume that lasts for the trial, and that services may share.
    Named(String),
    /// A file or folder of the task's, which is copied in.
    Task(String),
}

/// A command that succeeds once a container is ready.
#[derive(Debug, Clone, Serialize)]
pub struct Healthcheck {
    /// The command line. With none, the check is turned off.
    pub argv: Vec<String>,
    pub interval: Duration,
    /// The limit for one try.
    pub timeout: Duration,
    /// The time in which failures do not count.
    pub start_period: Duration,
    pub retries: u32,
}

impl Healthcheck {
    /// Makes a check with Docker's defaults, from a `test` as a Dockerfile or a Compose file gives it.
    pub fn of_test(test: &[String]) -> Self {
        let argv = match test.split_first() {
            Some((kind, words)) if kind == "CMD" => words.to_vec(),
            Some((kind, words)) if kind == "CMD-SHELL" => vec!["/bin/sh".into(), "-c".into(), words.join(" ")],
            _ => Vec::new(),
        };
        let usual = Duration::from_secs(30);
        Self { argv, interval: usual, timeout: usual, start_period: Duration::ZERO, retries: 3 }
    }

    /// Returns for how long the check may go on failing.
    pub fn patience(&self) -> Duration {
        self.start_period.saturating_add(self.interval.saturating_mul(self.retries))
    }
}
