//! `task.toml` as it is written. Like Harbor, it passes over keys that it does not know.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub task: Package,
    pub agent: Phase,
    pub verifier: Phase,
    pub environment: Environment,
    pub solution: Phase,
    pub artifacts: Vec<Artifact>,
    pub steps: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Package {
    pub name: Option<String>,
}

/// `[agent]`, `[verifier]` or `[solution]`; each uses some of the keys.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Phase {
    pub timeout_sec: Option<Scalar>,
    pub user: Option<Scalar>,
    pub env: BTreeMap<String, Scalar>,
    pub network_mode: Option<NetworkMode>,
    pub allowed_hosts: Option<Words>,
    pub environment_mode: Option<EnvironmentMode>,
    pub environment: Option<Environment>,
    pub collect: Vec<Collect>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Environment {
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
    pub allowed_hosts: Option<Words>,
    pub allow_internet: Option<bool>,
    pub tpu: Option<IgnoredAny>,
    pub healthcheck: Option<IgnoredAny>,
    pub skills_dir: Option<IgnoredAny>,
    pub mcp_servers: Vec<IgnoredAny>,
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
pub enum Artifact {
    Path(String),
    Table { source: String, exclude: Option<Words>, service: Option<String> },
}

#[derive(Deserialize)]
pub struct Collect {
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

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of strings")]
pub enum Words {
    One(String),
    Many(Vec<String>),
}

impl Words {
    pub fn list(words: &Option<Self>) -> &[String] {
        match words {
            None => &[],
            Some(Self::One(word)) => std::slice::from_ref(word),
            Some(Self::Many(words)) => words,
        }
    }
}
