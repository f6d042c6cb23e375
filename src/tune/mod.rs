//! Improving a skill over rounds. The directory is the state, so the same command again does only what is missing.

mod edits;
mod measure;
mod plan;
mod question;
mod rounds;

use std::path::Path;

pub(crate) use plan::{Flags, TuneConfig, schema};
pub(crate) use rounds::run;

use crate::domain::{Error, Result};
use crate::environment::RunContext;
use crate::record::tuning::{Round, Tuning};
use crate::sweep::{Concurrency, SweepEventSink};

pub enum TuneEvent<'a> {
    /// A part of this round.
    Began(u32, &'static str),
    Decided(&'a Round),
}

/// How whoever runs a tuning paces, follows and stops it.
pub struct TuneContext<'a> {
    pub pace: &'a Concurrency,
    pub context: &'a RunContext,
    pub news: SweepEventSink,
    pub tell: &'a dyn Fn(TuneEvent),
}

/// Refuses a directory that holds anything but this tuning.
pub fn check_directory(plan: &TuneConfig, out: &Path) -> Result<()> {
    let has_entries = || {
        out.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
    };
    match Tuning::read(out)? {
        Some(tuning) if tuning.fingerprint != plan.fingerprint => Err(Error::usage(format!(
            "{} holds a tuning from before a change to the tasks, the target, the first skill or `repeats`",
            out.display()
        ))
        .with_mend("undo the change, or give another --out")),
        None if out.is_file() || has_entries() => {
            Err(Error::usage(format!("--out: {} is neither empty nor a tuning", out.display()))
                .with_mend("give a new directory"))
        }
        _ => Ok(()),
    }
}
