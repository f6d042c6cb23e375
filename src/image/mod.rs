//! The three images of a trial, each a layer on the one before: the task's, the scoring image, and the agent's.

mod agent;
mod builder;
mod dockerfile;
mod dockerignore;
mod heredoc;
mod host_network;
mod recipe;
mod scoring;
mod task;

pub(crate) use agent::agent_image;
pub(crate) use scoring::scoring_image;
pub(crate) use task::task_image;

/// An image that the engine has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Image {
    pub name: String,
    pub id: String,
}
