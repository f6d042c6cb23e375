//! The three images of a trial, each a layer on the one before: the task's, the scoring image, and the agent's.

mod agent;
mod archive;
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

/// What the user chose in place of a task's own image.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct ImageChoice {
    /// `--image`: the task image, used as it is.
    pub image: Option<String>,
    /// `--base-image`: what the task's packages or Dockerfile are built on.
    pub base_image: Option<String>,
}

/// An image that the engine has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Image {
    pub name: String,
    pub id: String,
}
