//! Checking a record against its task, and its verdicts against fresh ones.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::claims::{claims, compare};
use super::records::{self, Record};
use super::scorings::Scorings;
use super::share::{self, Share, Turn};
use super::tasks::{self, Tasks};
use super::{Finding, Options, Outcome};
use crate::domain::{Error, Flag, Result, Status, Task, TaskFacts, Verdict, Version};
use crate::environment::RunContext;
use crate::record::sweep::{self, SweepRecord};
use crate::record::{Solutions, State};
use crate::scorer::Data;

/// Shares of the larger score. The first allows only for rounding.
pub const EXACT_TOLERANCE: f64 = 1e-9;
pub const TIMED_TOLERANCE: f64 = 0.2;

/// `tell` gets each finding as it is made.
pub async fn verify(
    dirs: &[PathBuf],
    options: &Options,
    tolerance: Option<f64>,
    context: &RunContext,
    tell: impl Fn(&Finding),
) -> Result<Vec<Finding>> {
    let (mut tasks, mut records) = (Tasks::new(options)?, records::read(dirs)?);
    let share = &options.share.as_ref().map(|folder| Share::join(folder, dirs)).transpose()?;
    let facts = || records.runs.iter().map(|record| &record.state.start.task);
    let is_only_task = records.have_one_task();
    let with_solutions: HashSet<_> =
        facts().filter(|facts| facts.is_verifiable()).map(|facts| facts.hash.clone()).collect();
    records.keep_shard(options.shard);
    let jobs = options.jobs(records.runs.iter())?;
    // All files are hashed before the first scoring, whose time limit would otherwise run meanwhile.
    let mut work = Vec::new();
    for mut record in records.runs {
        let facts = &record.state.start.task;
        if !facts.is_verifiable() && with_solutions.contains(&facts.hash) {
            record.finding.fail("it claims to keep no solution, but other records of its task do".into());
        }
        let task = sound_task(tasks.find(facts, is_only_task), &mut record);
        work.push((record, task));
    }
    let checker = &Checker { sweeps: &records.sweeps, options, tolerance, scorings: Scorings::new(context), share };
    records.broken.iter().for_each(&tell);
    let (mut work, mut findings): (Vec<_>, Vec<_>) = (work.into_iter().enumerate().collect(), Vec::new());
    while !work.is_empty() {
        let mut checked = stream::iter(std::mem::take(&mut work))
            .map(|(place, (mut record, task))| async move {
                (checker.check(&mut record, task.as_deref()).await, place, record, task)
            })
            .buffered(jobs);
        while let Some((is_settled, place, record, task)) = checked.next().await {
            if is_settled {
                tell(&record.finding);
                findings.push((place, record.finding));
            } else {
                work.push((place, (record, task)));
            }
        }
        if !work.is_empty() {
            tokio::time::sleep(share::PAUSE).await;
        }
    }
    findings.sort_by_key(|(place, _)| *place);
    Ok(records.broken.into_iter().chain(findings.into_iter().map(|(_, finding)| finding)).collect())
}

struct Checker<'a> {
    sweeps: &'a [(PathBuf, SweepRecord)],
    options: &'a Options,
    tolerance: Option<f64>,
    scorings: Scorings<'a>,
    share: &'a Option<Share>,
}

impl Checker<'_> {
    /// False while another verifier has the record.
    async fn check(&self, record: &mut Record, task: Option<&Task>) -> bool {
        let Some(task) = task else { return true };
        let duty = match self.turn(record, task) {
            Ok(Some(Turn::Theirs)) => return false,
            Ok(Some(Turn::Done)) => return true,
            Ok(Some(Turn::Ours(duty))) => Some(duty),
            Ok(None) => None,
            Err(error) => {
                record.finding.give_up(&error);
                return true;
            }
        };
        let scored = self.score_again(record, task).await;
        if let Err(error) = scored.and_then(|()| duty.map_or(Ok(()), |duty| duty.publish(&mut record.finding))) {
            record.finding.give_up(&error);
        }
        true
    }

    fn turn(&self, record: &mut Record, task: &Task) -> Result<Option<Turn>> {
        let Some(share) = self.share else { return Ok(None) };
        let anchor = self.anchor(&record.dir, task).map(Verdict::valid_score);
        let (images, tolerance) = ((self.options.images.choice(), &self.options.images_from), self.tolerance);
        let key = Share::key(record, &format!("{} {images:?} {tolerance:?} {anchor:?}", task.hash))?;
        share.take(&key, &mut record.finding).map(Some)
    }

    /// The seed's verdict in the sweep that holds `dir`.
    fn anchor(&self, dir: &Path, task: &Task) -> Option<&Verdict> {
        let sweeps = self.sweeps.iter().filter(|(sweep, _)| dir.starts_with(sweep));
        let known = sweeps.flat_map(|(_, sweep)| sweep.tasks.values());
        known.filter(|known| known.hash == task.hash).find_map(|known| known.seed.as_ref())
    }

    async fn score_again(&self, record: &mut Record, task: &Task) -> Result<()> {
        let Self { options, tolerance, scorings, .. } = self;
        let Record { dir, state, finding } = record;
        let conditions =
            tasks::conditions(&state.start.settings.conditions, task, options, scorings.context, finding).await?;
        let tolerance = tolerance.unwrap_or(if task.scorer.timed { TIMED_TOLERANCE } else { EXACT_TOLERANCE });
        finding.tolerance = Some(tolerance);
        for claim in claims(state, task) {
            let sha256 = state.checkpoints.get(&claim.checkpoint).map_or("", |checkpoint| &checkpoint.sha256);
            let Ok(version) = Solutions::new(dir, &task.solution.shape).load(claim.checkpoint, sha256) else {
                finding.fail(format!("{} has no stored solution", claim.what));
                continue;
            };
            let fresh = scorings.verdict((task, &conditions), &version, claim.data, state.terms).await?;
            finding.new_score = finding.new_score.or(fresh.valid_score().filter(|_| claim.is_final));
            compare(&claim.what, claim.verdict, &fresh, tolerance, finding);
        }
        if let Some((anchor, seed)) = self.anchor(dir, task).zip(task.solution.seed.as_ref()) {
            let fresh = scorings.verdict((task, &conditions), seed, Data::All, state.terms).await?;
            let anchor = Verdict { isolation: fresh.isolation, ..anchor.clone() };
            compare(&format!("the seed in {}", sweep::FILE), &anchor, &fresh, tolerance, finding);
        }
        Ok(())
    }
}

/// The task, if there is still something to score.
fn sound_task(found: Result<Option<Arc<Task>>>, record: &mut Record) -> Option<Arc<Task>> {
    let Record { state, finding, .. } = record;
    let (facts, status) = (&state.start.task, state.status());
    if status != Status::Completed {
        finding.settle(Outcome::Unfinished, format!("it is {status}, and so has no final score"));
        return None;
    }
    let none = || Error::usage(format!("no --task is its task, {}", facts.name)).with_mend("give that one too");
    let found = found.and_then(|task| task.ok_or_else(none));
    if let Ok(task) = &found {
        finding.task_path = Some(task.source.to_string_lossy().into_owned().into());
        task_problem(state, task).into_iter().for_each(|problem| finding.fail(problem));
    }
    if !facts.is_verifiable() {
        finding.settle(Outcome::Unverifiable, "a Harbor trial keeps no solution to score again".into());
        return None;
    }
    found.inspect_err(|error| finding.give_up(error)).ok().filter(|_| !finding.fails())
}

fn task_problem(state: &State, task: &Task) -> Option<String> {
    let facts = &state.start.task;
    if task.hash != facts.hash {
        return Some(format!("the task {} is not the one that it was scored with", task.source.display()));
    }
    if *facts != (TaskFacts { name: facts.name.clone(), path: facts.path.clone(), ..task.into() }) {
        return Some("what it says of its task, such as the reference or failure score, is not so".into());
    }
    // A corrected task may have another seed than the agent had.
    let has_own_seed = facts.is_verifiable() && !state.flags.contains_key(&Flag::Regraded);
    let seed = state.checkpoints.get(&0).map(|seed| seed.sha256.clone());
    (has_own_seed && seed != task.solution.seed.as_ref().map(Version::sha256))
        .then(|| "checkpoint 0 is not the task's seed".into())
}
