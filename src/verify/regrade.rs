//! Writes a copy of a directory of records, as a corrected task scores them.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::VerifyOptions;
use super::finding::{Finding, VerifyOutcome};
use super::records::{self, Record};
use super::scoring_cache::ScoringCache;
use super::share::SharedFindings;
use super::tasks::{self, TaskFinder};
use crate::domain::{ContainerSettings, Context, Error, Result, Shard, Status, SubmissionRules, Task};
use crate::environment::RunContext;
use crate::record::regrade::{RegradeDir, RegradePlan};
use crate::record::sweep::{SweepRecord, SweepTask};
use crate::record::{self, Summary};
use crate::trial::{self, OfflineScorer};

/// The corrected task and the container settings with which a record is scored again.
type Grading = (Arc<Task>, ContainerSettings);

/// Regrades the records in `dir` into `out`. Every error that the user must fix is reported before anything is written.
/// It continues a regrade that was left unfinished in `out`.
pub async fn regrade(
    dir: &Path,
    out: &Path,
    options: &VerifyOptions,
    context: &RunContext,
    on_finding: impl Fn(&Finding),
) -> Result<Vec<Finding>> {
    let (mut tasks, mut records) = (TaskFinder::new(options)?, records::read(&[dir.to_owned()])?);
    let is_only_task = records.have_one_task();
    records.add_archived(dir);
    records.keep_shard(options.shard);
    let jobs = options.jobs(records.runs.iter())?;
    check_out(dir, out)?;
    let (mut work, mut by_name) = (Vec::new(), BTreeMap::new());
    for mut record in records.runs {
        let grading = choose_grading(&mut record, &mut tasks, is_only_task, options, context).await;
        let grading = grading.map_err(|error| error.about(record.dir.display()))?;
        by_name.extend(
            grading.clone().map(|grading| (record.state.start.task.name.clone(), (grading, record.state.terms))),
        );
        work.push((record, grading));
    }
    let is_all_left_out = work.iter().all(|(record, _)| record.finding.outcome == VerifyOutcome::LeftOut);
    if is_all_left_out && records.unreadable.is_empty() && options.shard.is_none() {
        return Err(Error::usage(format!("no run in {} is of a task that --task names", dir.display()))
            .with_mend("give the corrected task the `name` of the original"));
    }
    let cache = &ScoringCache::new(context);
    let mut anchors = BTreeMap::new();
    for (name, ((task, container), terms)) in &by_name {
        let scorer = cache.scorer(task, container).await?;
        let seed = match &task.solution.seed {
            Some(seed) => Some(
                scorer.score_on(SubmissionRules { public: terms.public, ..Default::default() }, seed).await?.verdict,
            ),
            None => None,
        };
        anchors.insert(name, SweepTask { name: name.clone(), hash: task.hash.clone(), seed });
    }
    let plan = plan(dir, &work)?;
    let new = RegradeDir::open(out, &plan)?;
    for (old, sweep) in records.sweeps {
        let tasks =
            sweep.tasks.iter().filter_map(|(folder, task)| Some((folder.clone(), anchors.get(&task.name)?.clone())));
        // Marking a part as sharded makes a leaderboard join the parts, as it joins a sweep's shards.
        let shards = sweep.shards.iter().copied().chain(options.shard.map(|_| Shard::WHOLE)).collect();
        let sweep = SweepRecord { shards, tasks: tasks.collect(), gates: BTreeMap::new(), ..sweep };
        SweepRecord::update(&out.join(relative(dir, &old)), |record| *record = sweep)?;
    }
    let target = &new;
    let written = stream::iter(work.into_iter().enumerate()).map(|(number, (mut record, grading))| async move {
        let run = relative(dir, &record.dir);
        if let Some(grading) = grading {
            let written = if target.has(&run) {
                record::read_state(&out.join(&run)).map(|state| Summary::of(&out.join(&run), &state))
            } else {
                regrade_run(&record, &grading, (target, number, &run), cache).await
            };
            match written {
                Ok(summary) => conclude(&mut record, summary),
                Err(error) => record.finding.leave_unchecked(&error),
            }
        }
        record.finding
    });
    let findings = stream::iter(records.unreadable).chain(written.buffered(jobs)).inspect(on_finding).collect().await;
    new.close(&plan)?;
    Ok(findings)
}

/// Returns the path of a record below `dir`, relative to that.
pub(super) fn relative(dir: &Path, record: &Path) -> PathBuf {
    record.strip_prefix(dir).unwrap_or(Path::new("")).to_owned()
}

fn plan(dir: &Path, work: &[(Record, Option<Grading>)]) -> Result<RegradePlan> {
    let source = dir.canonicalize().or_usage(|| format!("cannot find {}", dir.display()))?;
    let mut runs = BTreeMap::new();
    for (record, grading) in work {
        let Some((task, container)) = grading else { continue };
        runs.insert(relative(dir, &record.dir), SharedFindings::key(record, &format!("{} {container:?}", task.hash))?);
    }
    Ok(RegradePlan { source: source.to_string_lossy().into_owned(), runs, is_closing: false })
}

/// Refuses an `out` that holds anything but an unfinished regrade, or that lies within `dir`.
pub(super) fn check_out(dir: &Path, out: &Path) -> Result<()> {
    if out.exists() && !RegradeDir::is_at(out) && out.read_dir().map_or(true, |mut entries| entries.next().is_some()) {
        return Err(Error::usage(format!("--out: {} is not empty", out.display())).with_mend("give a new directory"));
    }
    let absolute = path::absolute(out).or_usage(|| "--out")?;
    let nearest = absolute.ancestors().find_map(|folder| folder.canonicalize().ok());
    if nearest.zip(dir.canonicalize().ok()).is_some_and(|(nearest, dir)| nearest.starts_with(dir)) {
        return Err(Error::usage(format!("--out: {} lies within {}", out.display(), dir.display()))
            .with_mend("give a directory beside it, so that no trial is counted twice"));
    }
    Ok(())
}

/// Returns how to regrade a record, or `None` if it is left out, in which case its finding says why.
async fn choose_grading(
    record: &mut Record,
    tasks: &mut TaskFinder<'_>,
    is_only_task: bool,
    options: &VerifyOptions,
    context: &RunContext,
) -> Result<Option<Grading>> {
    let Record { state, finding, .. } = record;
    let (facts, stored) = (&state.start.task, &state.start.settings.conditions);
    if finding.fails() {
        return Ok(None);
    }
    let Some(task) = tasks.find(state, is_only_task)? else {
        finding.conclude(VerifyOutcome::LeftOut, format!("no --task is called {}", facts.name));
        return Ok(None);
    };
    if !facts.is_verifiable() {
        finding.conclude(VerifyOutcome::Unverifiable, "a Harbor trial keeps no solution to score again".into());
        return Ok(None);
    }
    if state.status() == Status::Running {
        finding.conclude(VerifyOutcome::Unfinished, "it is running, and is left out".into());
        return Ok(None);
    }
    if task.solution.shape != facts.shape {
        return Err(Error::usage(format!("{} takes another kind of solution", task.source.display()))
            .with_mend("keep the suffix of the original task"));
    }
    finding.task_path = Some(task.source.to_string_lossy().into_owned().into());
    // The corrected task decides the isolation, since sealing it may be the correction.
    let stored = ContainerSettings { shared_scoring: stored.local || task.scorer.shared, ..stored.clone() };
    let container = tasks::container_settings(&stored, &task, options, context, finding).await?;
    OfflineScorer::check_terms(&task, &container, state.terms)?;
    Ok(Some((task, container)))
}

/// Regrades a run as the draft with this `number`, and puts it in place unless the regrade itself failed.
#[tracing::instrument(skip_all, fields(dir = ?record.dir))]
async fn regrade_run(
    record: &Record,
    (task, container): &Grading,
    (target, number, run): (&RegradeDir, usize, &Path),
    cache: &ScoringCache<'_>,
) -> Result<Summary> {
    let (scorer, draft) = (cache.scorer(task, container).await?, target.draft(number)?);
    let summary = Box::pin(trial::regrade((&record.dir, &record.state), task, container, &scorer, &draft)).await?;
    if summary.status == record.state.status() {
        target.put_in_place(&draft, run)?;
    }
    Ok(summary)
}

fn conclude(Record { state, finding, .. }: &mut Record, summary: Summary) {
    finding.new_score = summary.final_score;
    match summary.status {
        Status::Completed => finding.outcome = VerifyOutcome::Regraded,
        status if status == state.status() => {
            finding.conclude(VerifyOutcome::Unfinished, format!("it is {status}, and stays so"))
        }
        status => {
            finding.conclude(VerifyOutcome::Unchecked, summary.error.unwrap_or_default());
            finding.exit_code = status.exit_code();
        }
    }
}
