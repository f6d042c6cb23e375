//! How a trial ended.

use serde::{Deserialize, Serialize};

use super::{Error, ErrorKind};

/// The state of a trial. Only [`Status::Completed`] has a final score.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The trial is still going.
    Running,
    /// The agent ran until it stopped or was stopped, and its work was scored.
    Completed,
    /// The engine, an image or the host's disk failed, or the CLI cannot work in the image.
    EnvironmentFailed,
    /// The vendor refused the login.
    AuthFailed,
    /// The vendor refused the model or the CLI's version, or another model answered.
    ModelUnavailable,
    /// The agent died before its first turn, checkpoint or request for a verdict, or its time ran out before its first
    /// request.
    AgentFailed,
    /// The scorer gave no verdict for the seed, or lacks something that it needs.
    ScorerFailed,
    /// The subscription's usage window is spent. The trial can be resumed later.
    UsageLimited,
    /// The vendor kept failing, or a budget ran out before the model's first turn. The trial can be resumed later.
    ProviderFailed,
    /// A signal stopped the trial, or its runner died.
    Interrupted,
}

impl Status {
    /// Returns the exit code of `sandbox run` for this status.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Completed => 0,
            Self::EnvironmentFailed => 3,
            Self::AuthFailed | Self::ModelUnavailable | Self::AgentFailed => 4,
            Self::ScorerFailed => 5,
            Self::UsageLimited | Self::ProviderFailed => 75,
            Self::Running | Self::Interrupted => 130,
        }
    }

    /// Returns the status of a trial that ended with `error`.
    pub(crate) fn of(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Scorer => Self::ScorerFailed,
            ErrorKind::Usage | ErrorKind::Environment => Self::EnvironmentFailed,
        }
    }
}

/// Why the agent of a completed trial stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The agent said that it was done.
    Finished,
    /// `--max-turns` was spent.
    TurnLimit,
    /// `--timeout` was spent.
    TimeLimit,
    /// `--max-cost` was spent.
    CostLimit,
    /// The agent used up the container's memory.
    OutOfMemory,
    /// The agent wrote more than `environment.disk`.
    DiskLimit,
    /// The agent crashed or hung after it had begun to work.
    Crashed,
    /// `--patience` was spent, or the agent stopped three times in a row with no new version.
    NoProgress,
    /// A confirmed score met `--target`.
    TargetReached,
}
