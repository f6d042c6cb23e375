//! An agent's CLI as it lies on the host, ready to be copied to the engine.

use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CliFiles {
    /// Each file's name in the container's CLI folder, and its path on the host. The first is the program.
    pub files: Vec<(String, PathBuf)>,
    /// Known for a fetched CLI; for `--agent-path`, only once it runs.
    pub version: Option<String>,
    /// SHA-256 of the program, in hex.
    pub sha256: String,
    /// Its shell tool fails without bash.
    pub needs_bash: bool,
    /// Then its files cannot be execute-only, and `sha256` covers them all.
    pub is_scripts: bool,
}
