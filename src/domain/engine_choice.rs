//! How a command uses its engine. None of it changes a result, so none of it is stored.

/// Where the agent's workspace lies: in the run directory's own folders, or in volumes that are copied back to them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum WorkspaceMode {
    Bind,
    Copy,
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct EngineChoice {
    /// Mount the workspace, or keep it on the engine and copy it back [default: bind where that works]
    #[arg(long, value_name = "HOW", help_heading = "Container")]
    pub workspace: Option<WorkspaceMode>,
    /// Go on if the engine cannot enforce a limit on memory or cores; the run is flagged
    #[arg(long, help_heading = "Container")]
    pub accept_ignored_limits: bool,
    /// The engine's address or context, if it is not the one that the docker client would use.
    #[arg(skip)]
    pub address: Option<String>,
}
