//! What this process keeps for an engine that is not on its own machine.

use std::sync::{Arc, OnceLock};

use tempfile::TempDir;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

/// Asks for the timing lock. The answer says whether the machine is free of other work, and holds the lock until dropped.
pub type Measurement = oneshot::Sender<(bool, oneshot::Sender<()>)>;

#[derive(Debug, Default)]
pub struct OtherMachine {
    /// The folder of this process's own locks, which the helper keeps in step with that machine's.
    pub folder: OnceLock<TempDir>,
    pub helper: Mutex<Option<Arc<Helper>>>,
}

/// The container that stands for this process on the engine's machine.
#[derive(Debug)]
pub struct Helper {
    pub container: String,
    pub cpu_model: Option<String>,
    pub measurements: mpsc::UnboundedSender<Measurement>,
    pub _task: AbortOnDropHandle<()>,
}
