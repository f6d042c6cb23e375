//! Plain types that every other module shares. Nothing here does I/O.

mod access;
mod anchors;
mod cli_files;
pub(crate) mod container_layout;
mod direction;
mod error;
mod event;
mod failure;
mod flag;
mod format;
mod gpus;
pub(crate) mod harbor;
#[allow(dead_code)]
pub(crate) mod markers;
mod model;
mod need;
mod numbers;
mod path_map;
mod progress;
pub(crate) mod schema;
mod settings;
mod shard;
mod skill;
mod status;
mod step;
mod task;
pub(crate) mod text;
pub(crate) mod units;
mod verdict;
mod version;
#[allow(dead_code, reason = "the guest compiles this file too, and uses the rest")]
#[path = "../../images/guest/wire.rs"]
pub(crate) mod wire;
pub(crate) mod workflow;

pub(crate) use access::{Egress, Grant, HostRule, Network, is_billing_variable};
pub(crate) use anchors::{Anchors, ScoreRules};
pub(crate) use cli_files::CliFiles;
pub(crate) use direction::Direction;
pub(crate) use error::{Context, Result};
pub use error::{Error, ErrorKind};
pub(crate) use event::*;
pub(crate) use failure::Failure;
pub use flag::Flag;
pub(crate) use format::{Format, TaskKeys};
pub(crate) use gpus::Gpus;
pub use model::Usage;
pub(crate) use model::{Fault, FaultKind, Response};
pub(crate) use need::Need;
pub(crate) use numbers::{mean, show_score};
pub(crate) use path_map::PathMap;
pub(crate) use progress::{Progress, ProgressSink};
pub use settings::Billing;
pub(crate) use settings::{ContainerSettings, ImageChoice, IsolationChoice, Settings, UsagePolicy};
pub(crate) use shard::Shard;
pub(crate) use skill::Skill;
pub use status::{Status, StopReason};
pub(crate) use step::Step;
pub(crate) use task::*;
pub use verdict::{Isolation, Verdict};
pub(crate) use version::{Version, VersionFile};
