//! How a trial ended.

use serde::{Deserialize, Serialize};

use super::{Error, ErrorKind};

/// The state of a trial. Only [`Status::Completed`] has a final score.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// A runner holds the directory.
    Running,
    /// The agent had its chance.
    Completed,
    /// The engine, an image, the host's disk, or a CLI that cannot work in this image.
    EnvironmentFailed,
    /// The vendor refused the login.
    AuthFailed,
    /// The vendor refused the model or the CLI's version.
    ModelUnavailable,
    /// The agent died before doing anything.
    AgentFailed,
    /// No verdict for the seed, or the scorer lacks what it needs.
    ScorerFailed,
    /// The plan's usage window is spent; resume later.
    UsageLimited,
    /// The vendor kept failing; resume later.
    ProviderFailed,
    /// A signal, or the runner died.
    Interrupted,
}

impl Status {
    /// The exit code of `sandbox run` for this status.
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

    /// The status of a trial that `error` cut short.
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
    /// It said that it was done.
    Finished,
    /// `--max-turns` was spent.
    TurnLimit,
    /// `--timeout` was spent.
    TimeLimit,
    /// `--max-cost` was spent.
    CostLimit,
    /// It used up the container's memory.
    OutOfMemory,
    /// It wrote more than `environment.disk`.
    DiskLimit,
    /// It crashed or hung after it had begun to work.
    Crashed,
}
