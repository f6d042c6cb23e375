//! How a trial is run, once flags, task and defaults have been weighed. Stored, so that it can be resumed.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::units::seconds;
use super::workflow::Bridge;
use super::{Egress, Gpus, Skill};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// A CLI's name, `command`, `oracle` or `submission`.
    pub agent: String,
    pub command: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub agent_version: Option<String>,
    pub agent_path: Option<PathBuf>,
    pub script: Option<PathBuf>,
    pub upstream: Option<String>,
    /// Told to the agent.
    pub turns: u32,
    /// Enforced.
    pub max_turns: u32,
    #[serde(with = "seconds")]
    pub timeout: Duration,
    #[serde(with = "seconds")]
    pub silence_timeout: Duration,
    /// Dollars at list price.
    pub max_cost: Option<f64>,
    pub max_evaluations: Option<u32>,
    pub max_retries: u32,
    pub usage_policy: UsagePolicy,
    #[serde(flatten)]
    pub conditions: ContainerSettings,
    pub confirm: bool,
    #[serde(default)]
    pub bridge: Option<Bridge>,
    /// Never blank.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill: Option<Skill>,
}

/// What shapes every container of a trial, and so all that is needed to score as it did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerSettings {
    /// Bytes.
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    pub gpus: Option<Gpus>,
    pub images: ImageChoice,
    pub egress: Egress,
    pub shared_scoring: bool,
    /// Host processes stand in for containers.
    pub local: bool,
    /// A Harbor task may be root where it would be under Harbor.
    pub root: bool,
}

/// How much of the user's plan a trial may spend, and what it does then.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct UsagePolicy {
    pub wait: bool,
    pub allow_overage: bool,
    /// The share of a window, from 0 to 1.
    pub max_usage: Option<f64>,
}

/// What the user chose in place of a task's own image.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageChoice {
    /// `--image`: the task image, used as it is.
    pub image: Option<String>,
    /// `--base-image`: what the task's packages or Dockerfile are built on.
    pub base_image: Option<String>,
}

/// Where a Python evaluator's candidate is to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum IsolationChoice {
    Sealed,
    Shared,
}

/// Who pays for a trial's model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Billing {
    /// The user's plan.
    Subscription,
    /// Nobody: a script played the model.
    Scripted,
    /// Nobody: the agent was a command, or there was none.
    None,
}

impl Settings {
    /// The `agent` of a solution that was handed in.
    pub const SUBMISSION: &str = "submission";

    pub fn is_submission(&self) -> bool {
        self.agent == Self::SUBMISSION
    }

    pub fn billing(&self) -> Billing {
        match (&self.command, &self.script) {
            _ if self.is_submission() => Billing::None,
            (Some(_), _) => Billing::None,
            (None, Some(_)) => Billing::Scripted,
            (None, None) => Billing::Subscription,
        }
    }
}
