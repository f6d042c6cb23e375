//! The keys of `task.toml`. Unknown keys are ignored, as in Harbor.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TaskToml {
    pub task: TaskTable,
    pub agent: PhaseTable,
    pub verifier: PhaseTable,
    pub environment: EnvironmentTable,
    pub solution: PhaseTable,
    pub artifacts: Vec<ArtifactEntry>,
    pub steps: Vec<StepTable>,
    pub multi_step_reward_strategy: Option<RewardStrategy>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RewardStrategy {
    Mean,
    Final,
}

#[derive(Deserialize)]
pub struct StepTable {
    pub name: String,
    #[serde(default)]
    pub agent: PhaseTable,
    #[serde(default)]
    pub verifier: PhaseTable,
    pub min_reward: Option<MinReward>,
    pub healthcheck: Option<HealthcheckTable>,
    #[serde(default)]
    pub artifacts: Vec<ArtifactEntry>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or a table of numbers")]
pub enum MinReward {
    One(f64),
    Many(BTreeMap<String, f64>),
}

#[derive(Deserialize)]
pub struct HealthcheckTable {
    pub command: String,
    pub interval_sec: Option<f64>,
    pub timeout_sec: Option<f64>,
    pub start_period_sec: Option<f64>,
    pub retries: Option<u32>,
}

#[derive(Deserialize)]
pub struct McpTable {
    pub name: String,
    #[serde(default)]
    pub transport: Transport,
    pub url: Option<String>,
    pub command: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    #[default]
    Sse,
    #[serde(alias = "http")]
    StreamableHttp,
    Stdio,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TaskTable {
    pub name: Option<String>,
}

/// The table `[agent]`, `[verifier]` or `[solution]`. Each uses only some of the keys.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PhaseTable {
    pub timeout_sec: Option<Scalar>,
    pub user: Option<Scalar>,
    pub env: BTreeMap<String, Scalar>,
    pub network_mode: Option<NetworkMode>,
    pub allowed_hosts: Option<StringList>,
    pub environment_mode: Option<EnvironmentMode>,
    pub environment: Option<EnvironmentTable>,
    pub collect: Vec<CollectTable>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EnvironmentTable {
    pub docker_image: Option<String>,
    pub os: Option<String>,
    pub cpus: Option<Scalar>,
    pub memory_mb: Option<Scalar>,
    pub memory: Option<Scalar>,
    pub storage_mb: Option<Scalar>,
    pub storage: Option<Scalar>,
    pub gpus: Option<Scalar>,
    pub workdir: Option<String>,
    pub env: BTreeMap<String, Scalar>,
    pub network_mode: Option<NetworkMode>,
    pub allowed_hosts: Option<StringList>,
    pub allow_internet: Option<bool>,
    pub tpu: Option<IgnoredAny>,
    pub healthcheck: Option<HealthcheckTable>,
    pub skills_dir: Option<String>,
    pub mcp_servers: Vec<McpTable>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NetworkMode {
    Public,
    NoNetwork,
    Allowlist,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EnvironmentMode {
    Shared,
    Separate,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a path, or a table with `source`")]
pub enum ArtifactEntry {
    Path(String),
    Table { source: String, exclude: Option<StringList>, service: Option<String> },
}

#[derive(Deserialize)]
pub struct CollectTable {
    pub command: String,
    pub service: Option<String>,
    pub timeout_sec: Option<Scalar>,
    pub user: Option<Scalar>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a number")]
pub enum Scalar {
    Text(String),
    Whole(i64),
    Number(f64),
}

impl Scalar {
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Whole(number) => number.to_string(),
            Self::Number(number) => number.to_string(),
        }
    }
}

/// A list of strings, or one string.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of strings")]
pub enum StringList {
    One(String),
    Many(Vec<String>),
}

impl StringList {
    pub fn list(strings: &Option<Self>) -> &[String] {
        match strings {
            None => &[],
            Some(Self::One(string)) => std::slice::from_ref(string),
            Some(Self::Many(strings)) => strings,
        }
    }
}
