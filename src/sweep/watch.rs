//! How far other processes have come with a sweep, told as our own scheduler tells it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::{Found, Survey, Sweep, SweepEvent, SweepEventSink, SweepStatus};
use crate::domain::{Result, Status};
use crate::record::{self, Summary, SweepProgress};

pub struct Watch {
    out: PathBuf,
    /// Of the selected trials.
    paths: Vec<String>,
    progress: SweepProgress,
    /// The endings that have been told, or that are from before we began.
    told: HashMap<String, Status>,
    completed_before: usize,
    /// When a trial was first seen to run.
    began: Option<Instant>,
    pub standing: SweepStatus,
}

impl Watch {
    pub fn begin(sweep: &Sweep, survey: &Survey, out: &Path) -> Result<Self> {
        let progress = SweepProgress::read(out, &SweepProgress::default())?;
        Ok(Self {
            out: out.to_owned(),
            paths: survey.cells.iter().map(|(cell, _)| sweep.path(*cell)).collect(),
            told: progress.trials.iter().map(|(path, trial)| (path.clone(), trial.status)).collect(),
            progress,
            completed_before: survey.cells.iter().filter(|(_, found)| *found == Found::Completed).count(),
            began: None,
            standing: SweepStatus::default(),
        })
    }

    /// All have completed, and every worker has left.
    pub fn is_over(&self) -> bool {
        self.standing.missing() == 0 && !self.progress.live
    }

    pub fn look(&mut self, news: &SweepEventSink) -> Result<()> {
        self.progress = SweepProgress::read(&self.out, &self.progress)?;
        let mut standing = SweepStatus { total: self.paths.len(), ..SweepStatus::default() };
        for path in &self.paths {
            let Some(trial) = self.progress.trials.get(path) else {
                standing.pending += 1;
                continue;
            };
            match trial.status {
                Status::Completed => standing.completed += 1,
                Status::Running => standing.running += 1,
                Status::Interrupted => standing.pending += 1,
                Status::UsageLimited if !self.progress.waiting.is_empty() => standing.pending += 1,
                status => {
                    *standing.failed.entry(status).or_default() += 1;
                    let error = || format!("{path}: {}", trial.error.as_deref().unwrap_or_default());
                    standing.errors.entry(status).or_insert_with(error);
                }
            }
            if self.told.get(path) != Some(&trial.status) {
                let dir = self.out.join(path);
                if trial.status != Status::Running {
                    // Its worker may be moving it; then the next look tells of it.
                    let Ok(state) = record::read_state(&dir) else { continue };
                    news(SweepEvent::Ended { path, summary: &Summary::of(&dir, &state) });
                }
                self.told.insert(path.clone(), trial.status);
            }
        }
        standing.waiting = self.progress.waiting.clone();
        self.began = self.began.or((standing.running > 0).then(Instant::now));
        let done = standing.completed.saturating_sub(self.completed_before);
        standing.estimate(done as u32, self.began.map(|began| began.elapsed()).unwrap_or_default());
        news(SweepEvent::SweepStatus(&standing));
        self.standing = standing;
        Ok(())
    }
}
