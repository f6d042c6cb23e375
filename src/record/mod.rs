//! The run directory: its event log, all that is derived from it, and the agent's two mounts.

mod agent_log;
pub(crate) mod audit;
mod diagnostics;
mod files;
pub(crate) mod find;
mod history;
mod journal;
mod log;
mod mounts;
mod places;
mod progress;
pub(crate) mod review;
pub(crate) mod roles;
pub(crate) mod shared;
mod solutions;
mod state;
mod summary;
pub(crate) mod survey;
pub(crate) mod sweep;
mod trace;
mod trajectory;
pub(crate) mod tuning;
mod untrusted;

pub(crate) use agent_log::{AgentLog, end_of_output};
pub(crate) use files::{free_bytes, free_inodes, name, publish};
pub(crate) use history::{History, Moment};
pub(crate) use journal::Journal;
pub(crate) use log::{Events, check_unused, is_held, read_state};
pub(crate) use mounts::Mounts;
pub(crate) use places::{archive, claim};
pub(crate) use progress::{SweepProgress, TrialProgress};
pub(crate) use solutions::Solutions;
pub(crate) use state::State;
pub use summary::Summary;
pub(crate) use untrusted::{MAX_DEPTH, Stamp, measure, read_version, stamp, visit_folders};
