//! Runs a coding agent on an optimisation task in one locked-down container, while a trusted scorer records every
//! version of its solution.

mod agent;
mod domain;
mod image;
mod runtime;
mod task;

pub use domain::{Error, ErrorKind, Isolation, Status, StopReason, Verdict};
