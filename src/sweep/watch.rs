//! Follows a sweep that other processes run, and reports the same events as the scheduler does.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use jiff::Timestamp;

use super::plan::Sweep;
use super::status::{SweepEvent, SweepEventSink, SweepStatus};
use super::store::{Survey, TrialState};
use crate::domain::{Result, Status};
use crate::record::{self, Summary, SweepProgress};

pub struct SweepWatcher {
    out: PathBuf,
    /// The paths of the selected trials.
    paths: Vec<String>,
    progress: SweepProgress,
    /// The last status of each trial that has been reported, or that it had before the watch began.
    reported: HashMap<String, Status>,
    completed_before: usize,
    /// When a trial was first seen to run.
    began: Option<Instant>,
    pub status: SweepStatus,
}

impl SweepWatcher {
    pub fn new(sweep: &Sweep, survey: &Survey, out: &Path) -> Result<Self> {
        let progress = SweepProgress::read(out, &SweepProgress::default())?;
        Ok(Self {
            out: out.to_owned(),
            paths: survey.trials.iter().map(|(id, _)| sweep.path(*id)).collect(),
            reported: progress.trials.iter().map(|(path, trial)| (path.clone(), trial.status)).collect(),
            progress,
            completed_before: survey.count(TrialState::Completed),
            began: None,
            status: SweepStatus::default(),
        })
    }

    /// Whether every selected trial has completed and every worker has left.
    pub fn is_finished(&self) -> bool {
        self.status.missing() == 0 && !self.progress.live
    }

    /// Reads the directory again, and reports each trial that has ended since and then the status.
    pub fn poll(&mut self, events: &SweepEventSink) -> Result<()> {
        self.progress = SweepProgress::read(&self.out, &self.progress)?;
        let mut status = SweepStatus { total: self.paths.len(), ..SweepStatus::default() };
        for path in &self.paths {
            let Some(trial) = self.progress.trials.get(path) else {
                status.pending += 1;
                continue;
            };
            match trial.status {
                Status::Completed => status.completed += 1,
                Status::Running => status.running += 1,
                Status::Interrupted => status.pending += 1,
                Status::UsageLimited if !self.progress.waiting.is_empty() => status.pending += 1,
                failure => {
                    *status.failed.entry(failure).or_default() += 1;
                    let error = || format!("{path}: {}", trial.error.as_deref().unwrap_or_default());
                    status.errors.entry(failure).or_insert_with(error);
                }
            }
            if self.reported.get(path) != Some(&trial.status) {
                let dir = self.out.join(path);
                if trial.status != Status::Running {
                    // Its worker may be moving the trial, in which case the next poll reports it.
                    let Ok(state) = record::read_state(&dir) else { continue };
                    events(SweepEvent::TrialEnded { path, summary: &Summary::of(&dir, &state) });
                }
                self.reported.insert(path.clone(), trial.status);
            }
        }
        status.waiting = self.progress.waiting.clone();
        self.began = self.began.or((status.running > 0).then(Instant::now));
        let completed = status.completed.saturating_sub(self.completed_before);
        let elapsed = self.began.map(|began| began.elapsed()).unwrap_or_default();
        status.estimate_time_left(completed, elapsed, Timestamp::now());
        events(SweepEvent::Status(&status));
        self.status = status;
        Ok(())
    }
}
