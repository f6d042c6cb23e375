//! The keys of a Compose file that sandbox reads. All others are kept in `other`, to be passed over or refused by name.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::domain::service::Condition;
use crate::task::harbor::manifest::{Scalar, StringList};

#[derive(Deserialize)]
pub struct ServiceKeys {
    pub image: Option<String>,
    pub build: Option<Short<BuildKeys>>,
    pub entrypoint: Option<StringList>,
    pub command: Option<StringList>,
    pub env_file: Option<StringList>,
    pub working_dir: Option<String>,
    pub user: Option<Scalar>,
    pub hostname: Option<String>,
    pub container_name: Option<String>,
    pub healthcheck: Option<HealthcheckKeys>,
    pub depends_on: Option<Named<DependencyKeys>>,
    pub networks: Option<Named<NetworkKeys>>,
    pub volumes: Option<Vec<Short<VolumeKeys>>>,
    pub mem_limit: Option<Scalar>,
    pub cpus: Option<Scalar>,
    pub shm_size: Option<Scalar>,
    pub restart: Option<Value>,
    #[serde(default)]
    pub deploy: Value,
    #[serde(flatten)]
    pub other: BTreeMap<String, Value>,
}

/// A setting in its short form, which is one string, or in its long one.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a map")]
pub enum Short<T> {
    Text(String),
    Keys(T),
}

/// A list of names, or a map from names to their settings.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of names, or a map of them")]
pub enum Named<T> {
    List(Vec<String>),
    Map(BTreeMap<String, Option<T>>),
}

impl<T: Default> Named<T> {
    pub fn into_map(self) -> BTreeMap<String, T> {
        match self {
            Self::List(names) => names.into_iter().map(|name| (name, T::default())).collect(),
            Self::Map(map) => map.into_iter().map(|(name, keys)| (name, keys.unwrap_or_default())).collect(),
        }
    }
}

#[derive(Default, Deserialize)]
pub struct BuildKeys {
    pub context: Option<String>,
    pub dockerfile: Option<String>,
    #[serde(flatten)]
    pub other: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
pub struct HealthcheckKeys {
    pub test: Option<StringList>,
    pub interval: Option<Scalar>,
    pub timeout: Option<Scalar>,
    pub start_period: Option<Scalar>,
    pub retries: Option<u32>,
    #[serde(default)]
    pub disable: bool,
}

#[derive(Default, Deserialize)]
pub struct DependencyKeys {
    #[serde(default)]
    pub condition: Condition,
}

#[derive(Default, Deserialize)]
pub struct NetworkKeys {
    #[serde(default)]
    pub aliases: Vec<String>,
    #[serde(flatten)]
    pub other: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
pub struct VolumeKeys {
    pub source: Option<String>,
    pub target: String,
    #[serde(default)]
    pub read_only: bool,
}
