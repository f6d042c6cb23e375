//! Checking a record against its task, and its verdicts against fresh ones.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::records::{self, Record};
use super::scorings::Scorings;
use super::tasks::{self, Tasks};
use super::{Finding, Options, Outcome};
use crate::domain::{Error, Flag, Result, Status, Task, TaskFacts, Verdict, Version};
use crate::record::sweep::{self, SweepRecord};
use crate::record::{Solutions, State};
use crate::scorer::Data;
use crate::trial::Hooks;

/// Shares of the larger score. The first allows only for rounding.
pub const EXACT_TOLERANCE: f64 = 1e-9;
pub const TIMED_TOLERANCE: f64 = 0.2;

/// A recorded verdict that a fresh container must bear out.
struct Claim<'a> {
    what: String,
    checkpoint: u32,
    data: Data,
    verdict: &'a Verdict,
    is_final: bool,
}

/// `tell` gets each finding as it is made, in the order of the result.
pub async fn verify(
    dirs: &[PathBuf],
    options: &Options,
    tolerance: Option<f64>,
    hooks: &Hooks,
    tell: impl Fn(&Finding),
) -> Result<Vec<Finding>> {
    let (mut tasks, records) = (Tasks::new(options)?, records::read(dirs)?);
    let facts = || records.runs.iter().map(|record| &record.state.start.task);
    let is_only_task = facts().map(|facts| &facts.name).collect::<HashSet<_>>().len() == 1;
    let with_solutions: HashSet<_> =
        facts().filter(|facts| facts.is_verifiable()).map(|facts| facts.hash.clone()).collect();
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
    let (scorings, sweeps) = (&Scorings::new(hooks), &records.sweeps);
    let checked = stream::iter(work).map(|(mut record, task)| async move {
        if let Some(task) = task
            && let Err(error) = score_again(&mut record, &task, sweeps, options, tolerance, scorings).await
        {
            record.finding.give_up(&error);
        }
        record.finding
    });
    Ok(stream::iter(records.broken).chain(checked.buffered(options.jobs())).inspect(tell).collect().await)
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

async fn score_again(
    record: &mut Record,
    task: &Task,
    sweeps: &[(PathBuf, SweepRecord)],
    options: &Options,
    tolerance: Option<f64>,
    scorings: &Scorings<'_>,
) -> Result<()> {
    let Record { dir, state, finding } = record;
    let conditions =
        tasks::conditions(&state.start.settings.conditions, task, options, scorings.hooks, finding).await?;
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
    let anchors = sweeps.iter().filter(|(sweep, _)| dir.starts_with(sweep)).flat_map(|(_, sweep)| sweep.tasks.values());
    let anchor = anchors.filter(|known| known.hash == task.hash).find_map(|known| known.seed.as_ref());
    if let Some((anchor, seed)) = anchor.zip(task.solution.seed.as_ref()) {
        let fresh = scorings.verdict((task, &conditions), seed, Data::All, state.terms).await?;
        let anchor = Verdict { isolation: fresh.isolation, ..anchor.clone() };
        compare(&format!("the seed in {}", sweep::FILE), &anchor, &fresh, tolerance, finding);
    }
    Ok(())
}

/// Every confirmation, or the best score if there was to be none; and the seed's score, which anchors a ranking.
fn claims<'a>(state: &'a State, task: &Task) -> Vec<Claim<'a>> {
    let (settings, last) = (&state.start.settings, state.end.as_ref().and_then(|end| end.final_checkpoint));
    let claim = |checkpoint: u32, data, verdict, is_final| {
        let what = if checkpoint == 0 { "the seed".into() } else { format!("checkpoint {checkpoint}") };
        Claim { what, checkpoint, data, verdict, is_final }
    };
    let scored = |number: u32, data, is_final| {
        Some(claim(number, data, state.checkpoints.get(&number)?.verdict.as_ref()?, is_final))
    };
    let confirmed =
        state.confirmations.iter().map(|(number, verdict)| claim(*number, Data::All, verdict, last == Some(*number)));
    let unconfirmed = last.filter(|_| !settings.confirm).and_then(|last| scored(last, Data::Public, true));
    let seed = match settings.is_submission() {
        true => scored(0, Data::All, false),
        // One timing among other trials is too noisy to hold anyone to.
        false => scored(0, Data::Public, false).filter(|_| !task.scorer.timed),
    };
    // Or an entry could be made invalid by cutting its confirmation out.
    let submitted =
        scored(1, Data::All, false).filter(|_| settings.is_submission() && !state.confirmations.contains_key(&1));
    confirmed.chain(unconfirmed).chain(submitted).chain(seed).collect()
}

fn compare(what: &str, recorded: &Verdict, fresh: &Verdict, tolerance: f64, finding: &mut Finding) {
    let is_alike = match (recorded.valid_score(), fresh.valid_score()) {
        (Some(a), Some(b)) => (a - b).abs() <= tolerance * a.abs().max(b.abs()),
        (a, b) => a == b,
    };
    let shown = |verdict: &Verdict| verdict.valid_score().map_or_else(|| "invalid".into(), |score| score.to_string());
    if !is_alike {
        finding.fail(format!(
            "{what} is recorded as {}, and is {} in a fresh container",
            shown(recorded),
            shown(fresh)
        ));
    } else if recorded.valid && fresh.isolation < recorded.isolation {
        finding.fail(format!("{what} is recorded as `{}`, but runs as `{}`", recorded.isolation, fresh.isolation));
    }
}
