//! Reading every trial that is stored or planned, and deciding which of them may be ranked.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::{Options, Outcome, Problem, Trial, entrants};
use crate::domain::{FORMAT_VERSION, Flag, Isolation, Result, Settings, Status};
use crate::record::sweep::{self, SweepRecord};
use crate::record::{self, Summary, find, name};

/// Far more than any summary that we write.
const MAX_SUMMARY_BYTES: u64 = 16 << 20;
/// As many as a sweep can have.
const MAX_PLANNED: usize = 1_000_000;

#[derive(Default)]
pub struct Stored {
    pub trials: Vec<Trial>,
    pub problems: Vec<Problem>,
    pub sweeps: HashMap<PathBuf, SweepRecord>,
}

pub fn read(dirs: &[PathBuf], options: Options) -> Result<Stored> {
    let (found, mut stored) = (find::find(dirs)?, Stored::default());
    for (path, why) in &found.unreadable {
        stored.complain(path, Outcome::Unreadable, why.clone());
    }
    for dir in &found.sweeps {
        match SweepRecord::read(dir).map_err(|error| error.cause().to_owned()).and_then(bounded) {
            Ok(record) => drop(stored.sweeps.insert(dir.clone(), record)),
            Err(why) => stored.complain(&dir.join(sweep::FILE), Outcome::Unreadable, why),
        }
    }
    let mut originals = HashMap::new();
    for path in &found.runs {
        let summary = match read_summary(path) {
            Ok(summary) => summary,
            Err(why) => {
                stored.complain(path, Outcome::Unreadable, format!("{}: {why}", name::SUMMARY));
                stored.add_unknown(path.clone(), Outcome::Unreadable);
                continue;
            }
        };
        let (entrant, task, repeat) = (entrants::name(&summary), summary.task.clone(), summary.repeat);
        let identity = (entrant.clone(), task.clone(), repeat, summary.started_at.clone());
        let outcome = outcome(path, &summary, options);
        let (entrant, task, summary) = (Some(entrant), Some(task), Some(summary));
        stored.trials.push(Trial { path: path.clone(), entrant, task, repeat, outcome, normalised: None, summary });
        let newest = stored.trials.len() - 1;
        let original = originals.entry(identity).or_insert(newest);
        if *original != newest {
            stored.keep_one(original, newest);
        }
    }
    let present = found.runs.iter().collect();
    found.sweeps.iter().for_each(|dir| stored.add_missing(dir, &present));
    Ok(stored)
}

impl Stored {
    /// The task as the sweep that holds `run` knows it.
    pub fn planned_task(&self, run: &Path) -> Option<&sweep::SweepTask> {
        let folder = run.parent()?.parent()?;
        self.sweeps.get(folder.parent()?)?.tasks.get(folder.file_name()?.to_str()?)
    }

    fn planned_agent(&self, run: &Path) -> Option<&sweep::SweepAgent> {
        self.sweeps.get(run.ancestors().nth(3)?)?.agents.get(run.parent()?.file_name()?.to_str()?)
    }

    fn complain(&mut self, path: &Path, cause: Outcome, detail: String) {
        self.problems.push(Problem { path: path.display().to_string(), cause, detail });
    }

    /// A copy may be from before the trial completed, and must not hide the result.
    fn keep_one(&mut self, kept: &mut usize, mut copy: usize) {
        if self.trials[copy].outcome.is_ranked() && !self.trials[*kept].outcome.is_ranked() {
            std::mem::swap(kept, &mut copy);
        }
        self.mark_doubled(copy, format!("the same run as {}", self.trials[*kept].path.display()));
    }

    pub fn mark_doubled(&mut self, copy: usize, detail: String) {
        self.trials[copy].outcome = Outcome::Doubled;
        self.complain(&self.trials[copy].path.clone(), Outcome::Doubled, detail);
    }

    /// Only its place in a sweep says whose it is.
    fn add_unknown(&mut self, path: PathBuf, outcome: Outcome) {
        let entrant = self.planned_agent(&path).map(|agent| agent.name.clone());
        let task = self.planned_task(&path).map(|task| task.name.clone());
        let repeat = task.as_ref().and_then(|_| path.file_name()?.to_str()?.parse().ok());
        self.trials.push(Trial { path, entrant, task, repeat, outcome, normalised: None, summary: None });
    }

    fn add_missing(&mut self, dir: &Path, present: &HashSet<&PathBuf>) {
        let Some(record) = self.sweeps.get(dir) else { return };
        let pairs =
            record.tasks.keys().flat_map(|task| record.agents.keys().map(move |agent| dir.join(task).join(agent)));
        let planned = pairs.flat_map(|pair| (1..=record.repeats).map(move |repeat| pair.join(repeat.to_string())));
        let missing: Vec<_> = planned.filter(|path| !present.contains(path)).collect();
        missing.into_iter().for_each(|path| self.add_unknown(path, Outcome::Missing));
    }
}

fn bounded(record: Option<SweepRecord>) -> Result<SweepRecord, String> {
    let record = record.ok_or("it leads nowhere")?;
    if (record.tasks.len() * record.agents.len()).saturating_mul(record.repeats as usize) > MAX_PLANNED {
        return Err(format!("it plans more than {MAX_PLANNED} trials"));
    }
    Ok(record)
}

fn read_summary(run: &Path) -> Result<Box<Summary>, String> {
    let path = run.join(name::SUMMARY);
    let file = path.metadata().map_err(|error| error.to_string())?;
    if !file.is_file() || file.len() > MAX_SUMMARY_BYTES {
        return Err(format!("it is no regular file of at most {MAX_SUMMARY_BYTES} bytes"));
    }
    let bytes = fs::read(&path).map_err(|error| error.to_string())?;
    let summary: Box<Summary> = serde_json::from_slice(&bytes).map_err(|error| error.to_string())?;
    if summary.format_version > FORMAT_VERSION {
        return Err(format!("it has format {}, which needs a later sandbox", summary.format_version));
    }
    if summary.status == Status::Completed && summary.final_score.is_none() {
        return Err("it is completed, but has no final_score".into());
    }
    Ok(summary)
}

fn outcome(run: &Path, summary: &Summary, options: Options) -> Outcome {
    let is_weak = || summary.isolation != Some(Isolation::Sealed) && valid_score(summary).is_some();
    match summary.status {
        Status::Running if !record::is_held(run) => Outcome::Status(Status::Interrupted),
        Status::Completed if options.require_sealed && is_weak() => Outcome::NotSealed,
        status => Outcome::Status(status),
    }
}

/// The final score, unless it only stands in for one.
pub fn valid_score(summary: &Summary) -> Option<f64> {
    summary.final_score.filter(|_| summary.flags.is_empty() || !summary.flags.contains(&Flag::NothingValid.to_string()))
}

pub fn tokens(summary: &Summary) -> Option<u64> {
    summary.usage.map(|usage| usage.total_tokens())
}

pub fn is_submission(summary: &Summary) -> bool {
    summary.agent == Settings::SUBMISSION
}
