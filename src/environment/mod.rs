//! What a task's containers are made from: its images, its access to the host, and the agent's workspace.

pub(crate) mod cache;
mod context;
mod images;
mod siblings;
mod task_environment;

pub(crate) use context::{Observer, RunContext};
pub(crate) use images::Images;
pub(crate) use task_environment::TaskEnvironment;
