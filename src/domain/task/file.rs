//! The files of a task.

use std::path::PathBuf;

use serde::Serialize;

/// One regular file of a task.
#[derive(Debug, Clone, Serialize)]
pub struct TaskFile {
    /// The file's path below `/eval`, with `/` between the parts.
    pub name: String,
    pub executable: bool,
    /// Whether `scorer.private` names the file, so that it is present only when confirming.
    pub private: bool,
    /// Whether `scorer.hidden` names the file, so that it is always present, but only the scorer can read it.
    pub hidden: bool,
    /// Whether the file is a `.env` or of its kind, which only the scorer can read. It follows from the hashed names.
    #[serde(skip)]
    pub secret: bool,
    pub sha256: String,
    #[serde(skip)]
    pub host_path: PathBuf,
}

impl TaskFile {
    /// Whether the agent may read the file.
    pub fn is_open(&self) -> bool {
        !self.private && !self.hidden && !self.secret
    }
}

/// A file of the task that is fetched from a server.
#[derive(Debug, Clone, Serialize)]
pub struct Download {
    #[serde(skip)]
    pub url: String,
    pub sha256: String,
    #[serde(skip)]
    pub size: Option<u64>,
    /// The file's path below `/eval`, or that of the folder into which it is unpacked.
    pub name: String,
    pub unpack: bool,
    /// A file at that path in the task's folder, which is used if its hash is right.
    #[serde(skip)]
    pub copy: Option<PathBuf>,
}
