//! Builds what a trial's containers start from: the task's image, our layer on it, and the volume that holds a CLI.

mod agent;
mod builder;
mod dockerfile;
mod dockerignore;
mod export;
mod heredoc;
mod host_network;
mod installs;
mod probe;
mod proxy;
mod recipe;
mod scoring;
mod seed;
mod task;

pub(crate) use agent::agent_image;
pub(crate) use export::{Exports, ImageSet};
pub(crate) use host_network::host_trust;
pub(crate) use scoring::{layer_entries, scoring_image, usable_base};
pub(crate) use seed::seed_entries;
pub(crate) use task::{named_image, service_images, task_image, verifier_image};

/// An image that the engine has.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Image {
    pub name: String,
    pub id: String,
}
