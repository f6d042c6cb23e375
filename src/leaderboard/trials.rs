//! Reading every trial that is stored or planned, and deciding which of them may be ranked.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::{BoardTrial, Problem, RankingOptions, TrialOutcome, entrants};
use crate::domain::{FORMAT_VERSION, Flag, Isolation, Result, Start, Status};
use crate::record::sweep::{self, SweepRecord};
use crate::record::{Events, Summary, find, name};

/// The size above which a summary is refused. A real one is far smaller.
const MAX_SUMMARY_BYTES: u64 = 16 << 20;
/// The number of trials that a sweep can have.
const MAX_PLANNED: usize = 1_000_000;

/// All that was found in the directories.
#[derive(Default)]
pub struct Stored {
    pub trials: Vec<BoardTrial>,
    pub problems: Vec<Problem>,
    pub sweeps: HashMap<PathBuf, SweepRecord>,
}

pub fn read(dirs: &[PathBuf], options: &RankingOptions) -> Result<Stored> {
    let (found, mut stored) = (find::find(dirs)?, Stored::default());
    for (path, why) in &found.unreadable {
        stored.add_problem(path, TrialOutcome::Unreadable, why.clone());
    }
    for dir in &found.sweeps {
        match SweepRecord::read(dir).map_err(|error| error.cause().to_owned()).and_then(bounded) {
            Ok(record) => {
                stored.sweeps.insert(dir.clone(), record);
            }
            Err(why) => stored.add_problem(&dir.join(sweep::FILE), TrialOutcome::Unreadable, why),
        }
    }
    let mut originals = HashMap::new();
    for path in &found.runs {
        let summary = match read_summary(&path.join(name::SUMMARY)) {
            Ok(summary) => summary,
            Err(why) => {
                stored.add_problem(path, TrialOutcome::Unreadable, format!("{}: {why}", name::SUMMARY));
                stored.add_unknown(path.clone(), TrialOutcome::Unreadable);
                continue;
            }
        };
        let (path, summary) = match (path.clone(), summary) {
            standing if standing.1.is_submission() => {
                let read = |dir: PathBuf| read_summary(&dir.join(name::SUMMARY)).ok().map(|summary| (dir, summary));
                options.choose.among(path, standing, read, |(_, summary)| summary)
            }
            run => run,
        };
        let (entrant, task, repeat) = (entrants::name(&summary), summary.task.clone(), summary.repeat);
        let identity = (entrant.clone(), task.clone(), repeat, summary.started_at.clone());
        let outcome = outcome(&summary, options);
        stored.trials.push(BoardTrial {
            path,
            entrant: Some(entrant),
            task: Some(task),
            repeat,
            outcome,
            normalised: None,
            public_score: None,
            summary: Some(summary),
        });
        let newest = stored.trials.len() - 1;
        let original = originals.entry(identity).or_insert(newest);
        if *original != newest {
            stored.keep_one(original, newest);
        }
    }
    let present = found.runs.iter().collect();
    for dir in &found.sweeps {
        stored.add_missing(dir, &present);
    }
    Ok(stored)
}

impl Stored {
    /// Returns the names of the tasks, sorted.
    pub fn task_names(&self) -> Vec<&str> {
        let names: BTreeSet<_> = self.trials.iter().filter_map(|trial| trial.task.as_deref()).collect();
        names.into_iter().collect()
    }

    /// Returns the task of `run`, as the record of its sweep describes it.
    pub fn planned_task(&self, run: &Path) -> Option<&sweep::SweepTask> {
        let folder = run.parent()?.parent()?;
        self.sweeps.get(folder.parent()?)?.tasks.get(folder.file_name()?.to_str()?)
    }

    fn planned_agent(&self, run: &Path) -> Option<&sweep::SweepAgent> {
        self.sweeps.get(run.ancestors().nth(3)?)?.agents.get(run.parent()?.file_name()?.to_str()?)
    }

    pub fn add_problem(&mut self, path: &Path, cause: TrialOutcome, detail: String) {
        self.problems.push(Problem { path: path.display().to_string(), cause, detail });
    }

    /// Marks one of two copies of a run as doubled. A completed copy is kept, since the other may be an earlier state.
    fn keep_one(&mut self, kept: &mut usize, mut copy: usize) {
        if self.trials[copy].outcome.is_ranked() && !self.trials[*kept].outcome.is_ranked() {
            std::mem::swap(kept, &mut copy);
        }
        self.mark_doubled(copy, format!("the same run as {}", self.trials[*kept].path.display()));
    }

    pub fn mark_doubled(&mut self, copy: usize, detail: String) {
        self.trials[copy].outcome = TrialOutcome::Doubled;
        self.add_problem(&self.trials[copy].path.clone(), TrialOutcome::Doubled, detail);
    }

    /// Adds a trial that has no summary. Only its path in a sweep can tell its task and its entrant.
    fn add_unknown(&mut self, path: PathBuf, outcome: TrialOutcome) {
        let entrant = self.planned_agent(&path).map(|agent| agent.name.clone());
        let task = self.planned_task(&path).map(|task| task.name.clone());
        let repeat = task.as_ref().and_then(|_| path.file_name()?.to_str()?.parse().ok());
        self.trials.push(BoardTrial {
            path,
            entrant,
            task,
            repeat,
            outcome,
            normalised: None,
            public_score: None,
            summary: None,
        });
    }

    fn add_missing(&mut self, dir: &Path, present: &HashSet<&PathBuf>) {
        let Some(record) = self.sweeps.get(dir) else { return };
        let pairs =
            record.tasks.keys().flat_map(|task| record.agents.keys().map(move |agent| dir.join(task).join(agent)));
        let planned = pairs.flat_map(|pair| (1..=record.repeats).map(move |repeat| pair.join(repeat.to_string())));
        let missing: Vec<_> = planned.filter(|path| !present.contains(path)).collect();
        for path in missing {
            self.add_unknown(path, TrialOutcome::Missing);
        }
    }
}

/// Reads the start of a trial's event log, for the few facts that its summary lacks.
pub fn start(trial: &BoardTrial) -> Option<Start> {
    // Opening a pipe would block.
    let is_file = trial.path.join(name::EVENTS).is_file();
    is_file.then(|| Events::open(&trial.path).ok()?.start().ok()).flatten().map(|state| state.start)
}

fn bounded(record: Option<SweepRecord>) -> Result<SweepRecord, String> {
    let record = record.ok_or("it is a broken link")?;
    if (record.tasks.len() * record.agents.len()).saturating_mul(record.repeats as usize) > MAX_PLANNED {
        return Err(format!("it plans more than {MAX_PLANNED} trials"));
    }
    Ok(record)
}

pub fn read_summary(path: &Path) -> Result<Box<Summary>, String> {
    let file = path.metadata().map_err(|error| error.to_string())?;
    if !file.is_file() || file.len() > MAX_SUMMARY_BYTES {
        return Err(format!("it is not a regular file of at most {MAX_SUMMARY_BYTES} bytes"));
    }
    let bytes = fs::read(path).map_err(|error| error.to_string())?;
    let mut summary: Box<Summary> = serde_json::from_slice(&bytes).map_err(|error| error.to_string())?;
    if summary.format_version > FORMAT_VERSION {
        return Err(format!("it has format {}, which needs a later sandbox", summary.format_version));
    }
    let may_lack_score = summary.has(Flag::NothingValid) && summary.failure_score.is_infinite();
    if summary.is_completed() && summary.final_score.is_none() && !may_lack_score {
        return Err("it is completed, but has no final_score".into());
    }
    summary.note_death(path.parent().unwrap_or(path));
    Ok(summary)
}

fn outcome(summary: &Summary, options: &RankingOptions) -> TrialOutcome {
    let is_weak = || summary.isolation != Some(Isolation::Sealed) && summary.valid_score().is_some();
    match summary.status {
        Status::Completed if options.require_sealed && is_weak() => TrialOutcome::NotSealed,
        status => TrialOutcome::Status(status),
    }
}
