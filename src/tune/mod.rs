//! Improving a skill over rounds. The directory holds all state, so the same command again does only what is missing.

mod config;
mod decision;
mod edits;
mod measure;
mod question;
mod rounds;

use std::path::Path;

pub(crate) use config::{TuneConfig, TuneOptions, schema};
pub(crate) use rounds::run;

use crate::domain::{Error, Result};
use crate::environment::RunContext;
use crate::record::find;
use crate::record::tuning::{Round, Tuning};
use crate::sweep::{Concurrency, SweepEventSink};

pub enum TuneEvent<'a> {
    /// A phase of a round has begun.
    Began {
        round: u32,
        phase: &'static str,
    },
    Decided(&'a Round),
}

/// The means by which the caller limits, follows and cancels a tuning.
pub struct TuneContext<'a> {
    pub concurrency: &'a Concurrency,
    pub run: &'a RunContext,
    pub on_sweep_event: SweepEventSink,
    pub on_event: &'a dyn Fn(TuneEvent),
}

/// Refuses a directory that holds anything but this tuning.
pub fn check_directory(config: &TuneConfig, out: &Path) -> Result<()> {
    match Tuning::read(out)? {
        Some(tuning) if !config.continues(&tuning.fingerprint) => Err(Error::usage(format!(
            "{} holds a tuning from before a change to the tasks, the target or the first skill, or with more `repeats`",
            out.display()
        ))
        .with_mend("undo the change, or give another --out")),
        None if out.is_file() || find::has_visible_entries(out) => {
            Err(Error::usage(format!("--out: {} is neither empty nor a tuning", out.display()))
                .with_mend("give a new directory"))
        }
        _ => Ok(()),
    }
}
