//! Checking stored records, which may be a stranger's, and grading them again.

mod check;
mod finding;
mod records;
mod regrade;
mod scorings;
mod tasks;

use std::path::PathBuf;

pub(crate) use check::{EXACT_TOLERANCE, TIMED_TOLERANCE, verify};
pub(crate) use finding::{Finding, Outcome};
pub(crate) use regrade::regrade;

use crate::trial::{Consent, ImageOptions};

/// What the user chose. The comments are the flags' help.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// The task, in place of the path that a record names; may be repeated, or be a folder of tasks
    #[arg(long, value_name = "PATH")]
    pub task: Vec<PathBuf>,
    /// How many records to score at a time [default: the cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: Option<u16>,
    #[command(flatten)]
    pub images: ImageOptions,
    #[command(flatten)]
    pub consent: Consent,
    /// Accept the keys that a record lays over its task, though they choose what is read or run
    #[arg(long, help_heading = "Access")]
    pub allow_keys: bool,
}

impl Options {
    fn jobs(&self) -> usize {
        self.jobs.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from)
    }
}
