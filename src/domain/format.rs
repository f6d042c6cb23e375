//! The formats that a task may be written in.

use serde::{Deserialize, Serialize};

/// The user's overrides for a task of any format: keys of `task.yaml`, and those that select the task's files.
pub type TaskKeys = serde_json::Map<String, serde_json::Value>;

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum Format {
    #[default]
    Native,
    Harbor,
    Galapagos,
    OpenEvolve,
    SkyDiscover,
    Coral,
    Shinka,
    #[serde(rename = "pi-autoresearch")]
    #[strum(serialize = "pi-autoresearch")]
    #[value(name = "pi-autoresearch")]
    PiAutoresearch,
}
