//! The settings of a trial, resolved from flags, task and defaults. They are stored, so that the trial can be resumed.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::units::seconds;
use super::workflow::Bridge;
use super::{AgentFiles, Egress, Gpus, Membership, Parent, Skill};

/// How a trial is run. The serde form is a sweep's fingerprint, so a new field must be skipped when it has its default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The agent: a CLI's name, `command`, `oracle` or `submission`.
    pub agent: String,
    pub command: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub agent_version: Option<String>,
    pub agent_path: Option<PathBuf>,
    pub script: Option<PathBuf>,
    pub upstream: Option<String>,
    /// The number of turns that the agent is told it has.
    pub turns: u32,
    /// The number of turns after which the agent is stopped.
    pub max_turns: u32,
    #[serde(with = "seconds")]
    pub timeout: Duration,
    #[serde(with = "seconds")]
    pub silence_timeout: Duration,
    /// The cost limit, in dollars at list price.
    pub max_cost: Option<f64>,
    pub max_evaluations: Option<u32>,
    pub max_retries: u32,
    pub usage_policy: UsagePolicy,
    #[serde(flatten)]
    pub conditions: ContainerSettings,
    pub confirm: bool,
    #[serde(default)]
    pub bridge: Option<Bridge>,
    /// The advice that is added to the prompt. It is never blank.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill: Option<Skill>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_files: Option<AgentFiles>,
    #[serde(flatten)]
    pub search: Search,
}

/// The settings that shape a search. All are left out at their defaults, so that an older sweep keeps its fingerprint.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    /// Whether an agent that stops with budget left is continued.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_going: bool,
    /// The number of scored versions in a row with no gain, at which the search stops.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patience: Option<u32>,
    /// The confirmed score at which the search stops.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    /// The settings of each member, if this is a team.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Settings>,
    /// The trial's place in its team, if it is a member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<Membership>,
}

impl Search {
    pub fn is_team(&self) -> bool {
        !self.members.is_empty()
    }

    /// Whether this trial stops at a score. A member's team does that for it.
    pub fn has_stop_rules(&self) -> bool {
        self.member.is_none() && (self.patience.is_some() || self.target.is_some())
    }
}

/// The settings that shape every container of a trial, and so all that is needed to score as the trial did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerSettings {
    /// The memory limit, in bytes.
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    pub gpus: Option<Gpus>,
    pub images: ImageChoice,
    pub egress: Egress,
    /// Whether a solution's code runs in the evaluator's own process.
    pub shared_scoring: bool,
    /// Whether the user asked for the seal by name, with `--isolation sealed`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_seal_chosen: bool,
    /// Whether host processes run in place of containers.
    pub local: bool,
    /// Whether a Harbor task may be root where it would be under Harbor.
    pub root: bool,
}

/// How much of the user's subscription a trial may spend, and what the trial does at that limit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct UsagePolicy {
    /// Whether to wait for a spent usage window to reset.
    pub wait: bool,
    pub allow_overage: bool,
    /// The share of a usage window that may be spent, from 0 to 1.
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

/// Whether the solution's code is kept from the scorer.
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
    /// The user's subscription pays.
    Subscription,
    /// Nobody pays, because a script played the model.
    Scripted,
    /// Nobody pays, because the agent was a command, or there was no agent.
    None,
}

impl Settings {
    /// The `agent` of a solution that was submitted, not written in a trial.
    pub const SUBMISSION: &str = "submission";

    /// The turns of an agent that is to keep going, and has no budget of turns.
    pub const UNLIMITED_TURNS: u32 = 1_000_000;

    /// Returns the number of turns that the agent is told it has, if they are limited.
    pub fn told_turns(&self) -> Option<u32> {
        Some(self.turns).filter(|turns| *turns != Self::UNLIMITED_TURNS)
    }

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
