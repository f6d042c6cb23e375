//! Runs a coding agent on an optimisation task in one locked-down container, while a trusted scorer records every
//! version of its solution.
//!
//! ```no_run
//! # async fn example() -> Result<(), sandbox::Error> {
//! let summary = sandbox::Trial::new("task.yaml").turns(20).run().await?;
//! assert!(summary.final_score.is_none() || summary.status == sandbox::Status::Completed);
//! # Ok(()) }
//! ```
//!
//! The asynchronous functions need a Tokio runtime with I/O and time enabled. The library never prints.
#![warn(missing_docs)]

mod advisor;
mod agent;
mod api;
mod audit;
mod cli;
mod config;
mod container;
mod domain;
mod environment;
mod gateway;
mod image;
mod leaderboard;
mod protocol;
mod record;
mod report;
mod review;
mod runner;
mod runtime;
mod scorer;
mod sweep;
mod task;
mod team;
mod trial;
mod tune;
mod verify;
mod view;

pub use api::{Trial, read_summary, resume};
#[doc(hidden)]
pub use cli::main as command_line;
pub use domain::{
    Billing, Direction, Error, ErrorKind, Flag, Improvement, Isolation, MemberSummary, Status, StopReason, Usage,
    Verdict,
};
pub use record::Summary;
