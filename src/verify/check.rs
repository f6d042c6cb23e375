//! Checks each record against its task, and its verdicts against fresh ones.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, stream};
use tracing::{debug, info};

use super::VerifyOptions;
use super::claims::{claims, compare, differs, other_speed};
use super::finding::{Finding, VerifyOutcome};
use super::noise::allow_for_spread;
use super::records::{self, Record};
use super::scoring_cache::{Fresh, ScoringCache, Subject};
use super::share::{self, Assignment, SharedFindings};
use super::tasks::{self, TaskFinder};
use crate::container::Data;
use crate::domain::{BaseCommit, Error, Flag, Result, ScorerProgram, Status, Task, TaskFacts, Verdict, Version};
use crate::environment::RunContext;
use crate::record::sweep::{self, SweepRecord};
use crate::record::{Solutions, State};

/// The default tolerance, as a share of the larger score. It allows only for rounding.
pub const EXACT_TOLERANCE: f64 = 1e-9;
/// The default tolerance for a timed task.
pub const TIMED_TOLERANCE: f64 = 0.2;

const NOT_REPEATED: &str = "a score does not repeat; if the solution or the scorer is random, set `scorer.repeats` in \
                            the task and regrade, so that a score is a mean with a spread";

/// Checks the records below `dirs`, and returns their findings in order. `on_finding` gets each one as it is made.
pub async fn verify(
    dirs: &[PathBuf],
    options: &VerifyOptions,
    tolerance: Option<f64>,
    context: &RunContext,
    on_finding: impl Fn(&Finding),
) -> Result<Vec<Finding>> {
    let (mut tasks, mut records) = (TaskFinder::new(options)?, records::read(dirs)?);
    let share = options.share.as_ref().map(|folder| SharedFindings::join(folder, dirs)).transpose()?;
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
        let task = task_to_score(tasks.find(&record.state, is_only_task), &mut record);
        work.push((record, task));
    }
    let checker = &Checker {
        sweeps: &records.sweeps,
        options,
        tolerance,
        cache: ScoringCache::new(context),
        share: share.as_ref(),
    };
    records.unreadable.iter().for_each(&on_finding);
    let (mut work, mut findings): (Vec<_>, Vec<_>) = (work.into_iter().enumerate().collect(), Vec::new());
    while !work.is_empty() {
        let mut checked = stream::iter(std::mem::take(&mut work))
            .map(|(index, (mut record, task))| async move {
                (checker.check(&mut record, task.as_deref()).await, index, record, task)
            })
            .buffered(jobs);
        while let Some((is_checked, index, record, task)) = checked.next().await {
            if is_checked {
                info!(dir = ?record.dir, outcome = %record.finding.outcome, "a record has been checked");
                on_finding(&record.finding);
                findings.push((index, record.finding));
            } else {
                work.push((index, (record, task)));
            }
        }
        if !work.is_empty() {
            tokio::time::sleep(share::POLL_INTERVAL).await;
        }
    }
    findings.sort_by_key(|(index, _)| *index);
    Ok(records.unreadable.into_iter().chain(findings.into_iter().map(|(_, finding)| finding)).collect())
}

struct Checker<'a> {
    sweeps: &'a [(PathBuf, SweepRecord)],
    options: &'a VerifyOptions,
    tolerance: Option<f64>,
    cache: ScoringCache<'a>,
    share: Option<&'a SharedFindings>,
}

impl Checker<'_> {
    /// Scores the record again, if it has a `task`. Returns false while another verifier is scoring it.
    #[tracing::instrument(name = "verify_record", skip_all, fields(dir = ?record.dir))]
    async fn check(&self, record: &mut Record, task: Option<&Task>) -> bool {
        let Some(task) = task else { return true };
        let leased = match self.assignment(record, task) {
            Ok(Some(Assignment::Theirs)) => return false,
            Ok(Some(Assignment::Done)) => return true,
            Ok(Some(Assignment::Ours(leased))) => Some(leased),
            Ok(None) => None,
            Err(error) => {
                record.finding.leave_unchecked(&error);
                return true;
            }
        };
        let scored = self.score_again(record, task).await;
        if let Err(error) = scored.and_then(|()| leased.map_or(Ok(()), |leased| leased.publish(&mut record.finding))) {
            record.finding.leave_unchecked(&error);
        }
        true
    }

    /// Finds out who scores the record. Returns `None` without `--share`.
    fn assignment(&self, record: &mut Record, task: &Task) -> Result<Option<Assignment>> {
        let Some(share) = self.share else { return Ok(None) };
        let sweep_seed = self.sweep_seed(&record.dir, task).map(Verdict::valid_score);
        let (images, tolerance) = ((self.options.images.choice(), &self.options.images_from), self.tolerance);
        let key = SharedFindings::key(record, &format!("{} {images:?} {tolerance:?} {sweep_seed:?}", task.hash))?;
        share.assign(&key, &mut record.finding).map(Some)
    }

    /// Returns the seed's verdict in the `sweep.json` of the sweep that holds `dir`.
    fn sweep_seed(&self, dir: &Path, task: &Task) -> Option<&Verdict> {
        let sweeps = self.sweeps.iter().filter(|(sweep, _)| dir.starts_with(sweep));
        let planned = sweeps.flat_map(|(_, sweep)| sweep.tasks.values());
        planned.filter(|planned| planned.hash == task.hash).find_map(|planned| planned.seed.as_ref())
    }

    async fn score_again(&self, record: &mut Record, task: &Task) -> Result<()> {
        let Self { options, tolerance, cache, .. } = self;
        let Record { dir, state, finding } = record;
        let container =
            tasks::container_settings(&state.start.settings.conditions, task, options, cache.context, finding).await?;
        let tolerance = tolerance.unwrap_or(if task.scorer.timed { TIMED_TOLERANCE } else { EXACT_TOLERANCE });
        finding.tolerance = Some(tolerance);
        let mut is_other_score = false;
        for claim in claims(state, task) {
            let sha256 = state.checkpoints.get(&claim.checkpoint).map_or("", |checkpoint| &checkpoint.sha256);
            let Ok(version) = Solutions::new(dir, &task.solution.shape).load(claim.checkpoint, sha256) else {
                finding.fail(format!("{} has no stored solution", claim.subject));
                continue;
            };
            let subject =
                Subject { task, container: &container, version: &version, data: claim.data, rules: state.terms };
            let Fresh { verdict: fresh, improvement } = cache.verdict(&subject, 0).await?;
            let (fresh, tolerance) = allow_for_spread(cache, &subject, (claim.verdict, fresh), tolerance).await?;
            if claim.is_final {
                finding.tolerance = Some(tolerance);
                finding.notes.extend(fresh.spread.map(|spread| format!("the new score is the {}", spread.describe())));
            }
            is_other_score |= differs(claim.verdict, &fresh, tolerance);
            debug!(
                checkpoint = claim.checkpoint,
                recorded = claim.verdict.valid_score(),
                fresh = fresh.valid_score(),
                "a claim has been scored again"
            );
            finding.new_score = finding.new_score.or(fresh.valid_score().filter(|_| claim.is_final));
            let recorded = state.timings.get(&Some(claim.checkpoint)).and_then(|timings| timings.improvement);
            let is_time = matches!(task.scorer.program, ScorerProgram::Bench(_));
            match other_speed(&claim, &fresh, recorded.zip(improvement).filter(|_| is_time), tolerance) {
                Some(error) => finding.leave_unchecked(&error),
                None => compare(&claim.subject, claim.verdict, &fresh, tolerance, finding),
            }
        }
        if let Some((sweep_seed, seed)) = self.sweep_seed(dir, task).zip(task.solution.seed.as_ref()) {
            let subject = Subject { task, container: &container, version: seed, data: Data::All, rules: state.terms };
            let fresh = cache.verdict(&subject, 0).await?.verdict;
            let (fresh, tolerance) = allow_for_spread(cache, &subject, (sweep_seed, fresh), tolerance).await?;
            is_other_score |= differs(sweep_seed, &fresh, tolerance);
            let sweep_seed = Verdict { isolation: fresh.isolation, ..sweep_seed.clone() };
            compare(&format!("the seed in {}", sweep::FILE), &sweep_seed, &fresh, tolerance, finding);
        }
        if is_other_score && !task.scorer.is_noisy() {
            finding.fail(NOT_REPEATED.into());
        }
        Ok(())
    }
}

/// Returns the task if the record is still to be scored. Otherwise the record's finding says why it is not.
fn task_to_score(found: Result<Option<Arc<Task>>>, record: &mut Record) -> Option<Arc<Task>> {
    let Record { state, finding, .. } = record;
    let (facts, status) = (&state.start.task, state.status());
    if status != Status::Completed {
        finding.conclude(VerifyOutcome::Unfinished, format!("it is {status}, and so has no final score"));
        return None;
    }
    let not_given = || Error::usage(format!("no --task is its task, {}", facts.name)).with_mend("give that one too");
    let found = found.and_then(|task| task.ok_or_else(not_given));
    let found = found.and_then(|task| state.check_metric(&task).map(|()| task));
    if let Ok(task) = &found {
        finding.task_path = Some(task.source.to_string_lossy().into_owned().into());
        if let Some(problem) = task_problem(state, task) {
            finding.fail(problem);
        }
    }
    if !facts.is_verifiable() {
        finding.conclude(VerifyOutcome::Unverifiable, "a Harbor trial keeps no solution to score again".into());
        return None;
    }
    found.inspect_err(|error| finding.leave_unchecked(error)).ok().filter(|_| !finding.fails())
}

/// Returns the first way in which the record's account of its task differs from the task.
fn task_problem(state: &State, task: &Task) -> Option<String> {
    let facts = &state.start.task;
    if task.hash != facts.hash {
        return Some(format!("the task {} is not the one that it was scored with", task.source.display()));
    }
    // An older record does not say whether the task has private data, and a public entry may be of a copy that has none.
    let has_private_data =
        facts.has_private_data.map(|said| if state.terms.public { said } else { task.has_private_data() });
    let (name, path, actual) = (facts.name.clone(), facts.path.clone(), TaskFacts::from(task));
    // A repository may have moved, as its task may.
    let base = actual.base.clone().zip(facts.base.clone()).map(|(now, then)| BaseCommit { commit: now.commit, ..then });
    if *facts != (TaskFacts { name, path, has_private_data, base, ..actual }) {
        return Some("what it says of its task, such as the reference or failure score, is not so".into());
    }
    // A regraded run is exempt, because the corrected task may have another seed than the agent had.
    let has_own_seed = facts.is_verifiable() && !state.flags.contains_key(&Flag::Regraded);
    let seed = state.checkpoints.get(&0).map(|seed| seed.sha256.clone());
    (has_own_seed && seed != task.solution.seed.as_ref().map(Version::sha256))
        .then(|| "checkpoint 0 is not the task's seed".into())
}
