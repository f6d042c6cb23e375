//! The container engine. No other module uses bollard.

mod engine;

pub(crate) use engine::Engine;
