//! Plain types that every other module shares. Nothing here does I/O.

mod cli_files;
mod error;
pub(crate) mod inside;
mod progress;
mod status;
mod task;
pub(crate) mod text;
pub(crate) mod units;
mod verdict;
mod version;

pub(crate) use cli_files::CliFiles;
pub(crate) use error::{Context, Result};
pub use error::{Error, ErrorKind};
pub(crate) use progress::{Progress, ProgressSink};
pub use status::{Status, StopReason};
pub(crate) use task::*;
pub use verdict::{Isolation, Verdict};
pub(crate) use version::{Version, VersionFile};
