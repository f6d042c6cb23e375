//! The files of an agent's CLI on the host, ready to be copied to the engine.

use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CliFiles {
    /// Each file's name in the container's CLI folder, and its path on the host. The first is the program.
    pub files: Vec<(String, PathBuf)>,
    /// The CLI's version. It is known for a fetched CLI, and for `--agent-path` only once the CLI runs.
    pub version: Option<String>,
    /// The SHA-256 of the program, in hex.
    pub sha256: String,
    /// Whether the CLI's shell tool fails without bash.
    pub needs_bash: bool,
    /// Whether the CLI consists of scripts. If so, its files cannot be execute-only, and `sha256` covers them all.
    pub is_scripts: bool,
}
