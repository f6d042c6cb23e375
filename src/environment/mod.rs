//! What a task's containers are made from: its images, its access to the host, and the agent's workspace.

mod cache;
mod cli_environment;
mod context;
mod fill_cache;
mod host_paths;
mod images;
mod siblings;
mod task_environment;
mod team_link;
mod workspace;

pub(crate) use cache::is_ready as is_cache_ready;
pub(crate) use cli_environment::CliEnvironment;
pub(crate) use context::{Observer, RunContext};
pub(crate) use fill_cache::fill_cache;
pub(crate) use images::Images;
pub(crate) use task_environment::TaskEnvironment;
pub(crate) use team_link::TeamLink;
pub(crate) use workspace::{Watcher, Workspace, why_not_mountable};
