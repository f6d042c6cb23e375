//! A connection to the engine.

use bollard::Docker;

use crate::domain::{Context, Result};

/// Cheap to clone.
#[derive(Debug, Clone)]
pub struct Engine {
    pub(super) docker: Docker,
}

impl Engine {
    pub async fn connect() -> Result<Self> {
        let docker = Docker::connect_with_defaults().or_environment(|| "cannot reach the container engine")?;
        Ok(Self { docker })
    }
}
