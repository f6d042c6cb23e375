//! The container engine. No other module uses bollard.

mod cache;
mod engine;

pub(crate) use cache::cache_dir;
pub(crate) use engine::Engine;
