//! Reads the progress of a sweep from its directory, for a process that does not run it.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use super::log::never_started;
use super::shared::has_live_worker;
use super::sweep::{SweepRecord, stored_repeats};
use super::{Summary, name, read_state_if_started};
use crate::domain::{Flag, Result, ScoreRules, Status};

/// The state of every trial in a sweep's directory. `show --json` prints it.
#[derive(Debug, Default, Serialize)]
pub struct SweepProgress {
    /// Whether a worker or one of the trials is running.
    pub live: bool,
    pub total: usize,
    pub not_started: usize,
    pub statuses: BTreeMap<Status, usize>,
    /// The time until which each waiting account or trial waits.
    pub waiting: BTreeMap<String, Timestamp>,
    /// The reason that each unreadable trial cannot be read, by `task/agent/repeat`.
    pub unreadable: BTreeMap<String, String>,
    /// The trials that have started, by `task/agent/repeat`.
    pub trials: BTreeMap<String, TrialProgress>,
    #[serde(skip)]
    pub record: SweepRecord,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TrialProgress {
    pub status: Status,
    pub final_score: Option<f64>,
    pub error: Option<String>,
    pub crash: Option<String>,
    pub flags: Vec<Flag>,
    #[serde(skip)]
    pub rules: ScoreRules,
}

impl SweepProgress {
    /// Reads the sweep in `dir`. Trials that had completed in `before` are not read again.
    pub fn read(dir: &Path, before: &Self) -> Result<Self> {
        let live = has_live_worker(dir);
        let (record, now) = (SweepRecord::read(dir)?.unwrap_or_default(), Timestamp::now());
        let mut progress = Self { live, waiting: record.gates.clone(), ..Self::default() };
        let pairs = record.tasks.keys().flat_map(|task| record.agents.keys().map(move |agent| (task, agent)));
        for (task, agent) in pairs {
            let pair = format!("{task}/{agent}");
            let repeats = stored_repeats(&dir.join(&pair));
            progress.total +=
                record.repeats_here(task, agent).chain(repeats.iter().copied()).collect::<HashSet<_>>().len();
            for repeat in repeats {
                progress.add(dir, format!("{pair}/{repeat}"), before);
            }
        }
        for trial in progress.trials.values() {
            *progress.statuses.entry(trial.status).or_default() += 1;
        }
        progress.not_started = progress.total.saturating_sub(progress.trials.len() + progress.unreadable.len());
        progress.waiting.retain(|_, until| *until > now);
        progress.live |= progress.statuses.contains_key(&Status::Running);
        Ok(Self { record, ..progress })
    }

    fn add(&mut self, dir: &Path, path: String, before: &Self) {
        let dir = dir.join(&path);
        if !dir.join(name::EVENTS).exists() || never_started(&dir) {
            return;
        }
        if let Some(trial) = before.trials.get(&path).filter(|trial| trial.status == Status::Completed) {
            self.trials.insert(path, trial.clone());
            return;
        }
        match read_state_if_started(&dir) {
            Ok(None) => {}
            Err(error) => {
                self.unreadable.insert(path, error.cause().to_owned());
            }
            Ok(Some(state)) => {
                let summary = Summary::of(&dir, &state);
                let rules = summary.score_rules();
                let Summary { status, final_score, error, crash, flags, .. } = summary;
                let wait = state.waiting_until.filter(|_| status == Status::Running);
                self.waiting.extend(wait.map(|until| (path.clone(), until)));
                self.trials.insert(path, TrialProgress { status, final_score, error, crash, flags, rules });
            }
        }
    }

    /// Lists the trials of one task and one agent, which are named by their folders.
    pub fn cell(&self, task: &str, agent: &str) -> impl Iterator<Item = &TrialProgress> {
        // The range covers exactly the prefix, because `0` is the character after `/`.
        self.trials.range(format!("{task}/{agent}/")..format!("{task}/{agent}0")).map(|(_, trial)| trial)
    }
}
