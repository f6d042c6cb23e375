//! An agent's own files, such as the program that its command starts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::TaskFile;

/// The files that an agent finds at `/agent`. Only their hash is stored in settings, so their folder may move.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AgentFiles {
    pub sha256: String,
    /// The files on the host. Settings that were read from a record list none.
    #[serde(skip)]
    pub files: Arc<Vec<TaskFile>>,
    /// Whether those files are a copy of our own, which never changes, and so may be linked to.
    #[serde(skip)]
    pub is_stored: bool,
}

impl PartialEq for AgentFiles {
    fn eq(&self, other: &Self) -> bool {
        self.sha256 == other.sha256
    }
}
