//! The container engine. No other module uses bollard.

mod cache;
mod discovery;
mod engine;
mod images;
pub(crate) mod leftovers;
mod owner;
mod registry;

pub(crate) use cache::cache_dir;
pub(crate) use engine::{Engine, EngineFacts};
pub(crate) use images::{BuildFailure, BuildRequest, ImageFacts};
pub(crate) use owner::{OWNER_LABEL, owner_id};
