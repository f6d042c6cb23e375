//! How far a sweep's directory has come, for a reader who does not run it.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use super::log::never_began;
use super::shared::is_attended;
use super::sweep::SweepRecord;
use super::{Summary, name, read_state};
use crate::domain::{Result, Status};

#[derive(Debug, Default, Serialize)]
pub struct SweepProgress {
    /// A sweep, or one of its trials, is running.
    pub live: bool,
    pub total: usize,
    pub not_started: usize,
    pub statuses: BTreeMap<Status, usize>,
    /// Until when a CLI's account, or one trial, waits.
    pub waiting: BTreeMap<String, Timestamp>,
    /// Why, by `task/agent/repeat`.
    pub unreadable: BTreeMap<String, String>,
    /// By `task/agent/repeat`.
    pub trials: BTreeMap<String, TrialProgress>,
    #[serde(skip)]
    pub record: SweepRecord,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TrialProgress {
    pub status: Status,
    pub final_score: Option<f64>,
    pub error: Option<String>,
    pub flags: Vec<String>,
}

impl SweepProgress {
    /// Trials that had completed in `before` are not read again.
    pub fn read(dir: &Path, before: &Self) -> Result<Self> {
        let live = is_attended(dir);
        let (record, now) = (SweepRecord::read(dir)?.unwrap_or_default(), Timestamp::now());
        let mut progress = Self { live, waiting: record.gates.clone(), ..Self::default() };
        let pairs = record.tasks.keys().flat_map(|task| record.agents.keys().map(move |agent| (task, agent)));
        for (task, agent) in pairs {
            let pair = format!("{task}/{agent}");
            let entries = dir.join(&pair).read_dir().into_iter().flatten().flatten();
            let repeats: Vec<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
            progress.total +=
                record.repeats_here(task, agent).chain(repeats.iter().copied()).collect::<HashSet<_>>().len();
            repeats.iter().for_each(|repeat| progress.add(dir, format!("{pair}/{repeat}"), before));
        }
        progress.trials.values().for_each(|trial| *progress.statuses.entry(trial.status).or_default() += 1);
        progress.not_started = progress.total.saturating_sub(progress.trials.len() + progress.unreadable.len());
        progress.waiting.retain(|_, until| *until > now);
        progress.live |= progress.statuses.contains_key(&Status::Running);
        Ok(Self { record, ..progress })
    }

    fn add(&mut self, dir: &Path, path: String, before: &Self) {
        let dir = dir.join(&path);
        if !dir.join(name::EVENTS).exists() || never_began(&dir) {
            return;
        }
        if let Some(trial) = before.trials.get(&path).filter(|trial| trial.status == Status::Completed) {
            self.trials.insert(path, trial.clone());
            return;
        }
        // A worker may move it while it is read.
        match read_state(&dir).or_else(|_| read_state(&dir)) {
            Err(error) => drop(self.unreadable.insert(path, error.cause().to_owned())),
            Ok(state) => {
                let Summary { status, final_score, error, flags, .. } = Summary::of(&dir, &state);
                let wait = state.waiting_until.filter(|_| status == Status::Running);
                self.waiting.extend(wait.map(|until| (path.clone(), until)));
                self.trials.insert(path, TrialProgress { status, final_score, error, flags });
            }
        }
    }

    /// The trials of one task and one agent, by the names of their folders.
    pub fn cell(&self, task: &str, agent: &str) -> impl Iterator<Item = &TrialProgress> {
        // `0` follows `/`.
        self.trials.range(format!("{task}/{agent}/")..format!("{task}/{agent}0")).map(|(_, trial)| trial)
    }
}
