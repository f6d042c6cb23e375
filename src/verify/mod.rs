//! Checks stored records, which may be a stranger's, regrades them, and closes a public board.

mod check;
mod claims;
mod close;
mod finding;
mod noise;
mod records;
mod regrade;
mod scoring_cache;
mod share;
mod tasks;

use std::path::PathBuf;

pub(crate) use check::{EXACT_TOLERANCE, TIMED_TOLERANCE, verify};
pub(crate) use close::close;
pub(crate) use finding::{Finding, VerifyOutcome};
pub(crate) use regrade::regrade;

use crate::config::{Consent, ImageOptions};
use crate::domain::{Error, Result, Shard};
use crate::environment::RunContext;
use crate::image::Exports;
use crate::trial;

/// The flags that verifying and regrading share. The fields' comments are their help.
#[derive(Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct VerifyOptions {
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
    /// Accept a record's overrides of its task's keys, though they choose what is read or run
    #[arg(long, help_heading = "Access")]
    pub allow_keys: bool,
    /// Divide the scorings with the other verifiers that name this folder, on a shared file system
    #[arg(long, value_name = "FOLDER", conflicts_with = "regrade", help_heading = "Many machines")]
    pub share: Option<PathBuf>,
    /// Take only this part of the records, such as 2/4
    #[arg(long, value_name = "I/N", help_heading = "Many machines")]
    pub shard: Option<Shard>,
    /// Load the images that `sandbox build --out` exported into this sweep; an image can give any score
    #[arg(long, value_name = "DIR", help_heading = "Many machines")]
    pub images_from: Option<PathBuf>,
}

impl VerifyOptions {
    /// Decides how many of `records` to score at a time, and divides the allocation among that many.
    fn jobs<'a>(&self, records: impl Iterator<Item = &'a records::Record>) -> Result<usize> {
        trial::scoring_jobs(self.jobs, records.map(|record| &record.state.start.settings.conditions))
    }

    /// Returns `context` with the exported images that `--images-from` names.
    pub fn context(&self, context: &RunContext) -> Result<RunContext> {
        let exports = self.images_from.as_deref().map(Exports::of);
        if exports.as_ref().is_some_and(|exports| !exports.exist()) {
            return Err(Error::usage("--images-from: no images were exported there")
                .with_mend("give the --out of `sandbox build`"));
        }
        Ok(RunContext { exports, ..context.clone() })
    }
}

#[cfg(test)]
mod tests;
