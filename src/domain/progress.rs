//! News of slow preparations. It is shown, never stored.

use std::sync::Arc;

#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    /// A download, pull or build begins: "Building the task image".
    Began(String),
    /// The newest line of its output.
    Detail(String),
    /// It is over, well or badly.
    Ended,
}

pub type ProgressSink = Arc<dyn Fn(Progress) + Send + Sync>;
