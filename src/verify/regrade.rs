//! Writing a directory of records again, as a corrected task scores them.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::records::{self, Record};
use super::scorings::Scorings;
use super::tasks::{self, Tasks};
use super::{Finding, Options, Outcome};
use crate::domain::{ContainerSettings, Context, Error, Result, Shard, Status, Task};
use crate::environment::RunContext;
use crate::record::sweep::{SweepRecord, SweepTask};
use crate::scorer::Data;
use crate::trial::{self, OfflineScorer};

type Grading = (Arc<Task>, ContainerSettings);

/// Whatever the user must mend is refused before anything is written.
pub async fn regrade(
    dir: &Path,
    out: &Path,
    options: &Options,
    context: &RunContext,
    tell: impl Fn(&Finding),
) -> Result<Vec<Finding>> {
    let (mut tasks, mut records) = (Tasks::new(options)?, records::read(&[dir.to_owned()])?);
    let is_only_task = records.have_one_task();
    records.keep_shard(options.shard);
    let jobs = options.jobs(records.runs.iter())?;
    check_out(dir, out)?;
    let (mut work, mut by_name) = (Vec::new(), BTreeMap::new());
    for mut record in records.runs {
        let grading = grading(&mut record, &mut tasks, is_only_task, options, context).await;
        let grading = grading.map_err(|error| error.about(record.dir.display()))?;
        by_name.extend(grading.clone().map(|grading| (record.state.start.task.name.clone(), grading)));
        work.push((record, grading));
    }
    let is_all_left_out = work.iter().all(|(record, _)| record.finding.outcome == Outcome::LeftOut);
    if is_all_left_out && records.broken.is_empty() && options.shard.is_none() {
        return Err(Error::usage(format!("no run in {} is of a task that --task names", dir.display()))
            .with_mend("give the corrected task the `name` of the original"));
    }
    let scorings = &Scorings::new(context);
    let mut anchors = BTreeMap::new();
    for (name, (task, conditions)) in &by_name {
        let examiner = scorings.examiner(task, conditions).await?;
        let seed = match &task.solution.seed {
            Some(seed) => Some(examiner.score(seed, Data::All).await?.verdict),
            None => None,
        };
        anchors.insert(name, SweepTask { name: name.clone(), hash: task.hash.clone(), seed });
    }
    let place =
        |old: &Path| -> PathBuf { out.join(old.strip_prefix(dir).unwrap_or(Path::new(""))).components().collect() };
    for (old, sweep) in records.sweeps {
        let tasks =
            sweep.tasks.iter().filter_map(|(folder, task)| Some((folder.clone(), anchors.get(&task.name)?.clone())));
        // The parts are then joined as those of a sweep are.
        let shards = sweep.shards.iter().copied().chain(options.shard.map(|_| Shard::WHOLE)).collect();
        let sweep = SweepRecord { shards, tasks: tasks.collect(), gates: BTreeMap::new(), ..sweep };
        SweepRecord::update(&place(&old), |record| *record = sweep)?;
    }
    let written = stream::iter(work).map(|(mut record, grading)| async move {
        let out = place(&record.dir);
        if let Some(grading) = grading
            && let Err(error) = write(&mut record, &grading, &out, scorings).await
        {
            record.finding.give_up(&error);
        }
        record.finding
    });
    Ok(stream::iter(records.broken).chain(written.buffered(jobs)).inspect(tell).collect().await)
}

fn check_out(dir: &Path, out: &Path) -> Result<()> {
    if out.exists() && out.read_dir().map_or(true, |mut entries| entries.next().is_some()) {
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

/// `None` for a record that is not to be written again; its finding says why.
async fn grading(
    record: &mut Record,
    tasks: &mut Tasks<'_>,
    is_only_task: bool,
    options: &Options,
    context: &RunContext,
) -> Result<Option<Grading>> {
    let Record { state, finding, .. } = record;
    let (facts, stored) = (&state.start.task, &state.start.settings.conditions);
    if finding.fails() {
        return Ok(None);
    }
    let Some(task) = tasks.find(facts, is_only_task)? else {
        finding.settle(Outcome::LeftOut, format!("no --task is called {}", facts.name));
        return Ok(None);
    };
    if !facts.is_verifiable() {
        finding.settle(Outcome::Unverifiable, "a Harbor trial keeps no solution to score again".into());
        return Ok(None);
    }
    if state.status() == Status::Running {
        finding.settle(Outcome::Unfinished, "it is running, and is left out".into());
        return Ok(None);
    }
    if task.solution.shape != facts.shape {
        return Err(Error::usage(format!("{} takes another kind of solution", task.source.display()))
            .with_mend("keep the suffix of the original task"));
    }
    finding.task_path = Some(task.source.to_string_lossy().into_owned().into());
    // Sealing may be the very correction.
    let stored = ContainerSettings { shared_scoring: stored.local || task.scorer.shared, ..stored.clone() };
    let conditions = tasks::conditions(&stored, &task, options, context, finding).await?;
    OfflineScorer::check_terms(&task, &conditions, state.terms)?;
    Ok(Some((task, conditions)))
}

async fn write(record: &mut Record, (task, conditions): &Grading, out: &Path, scorings: &Scorings<'_>) -> Result<()> {
    let Record { dir, state, finding } = record;
    let examiner = scorings.examiner(task, conditions).await?;
    let summary = Box::pin(trial::regrade((dir, state), task, conditions, &examiner, out)).await?;
    finding.new_score = summary.final_score;
    match summary.status {
        Status::Completed => finding.outcome = Outcome::Regraded,
        status if status == state.status() => {
            finding.settle(Outcome::Unfinished, format!("it is {status}, and stays so"))
        }
        status => {
            finding.settle(Outcome::Unchecked, summary.error.unwrap_or_default());
            finding.exit_code = status.exit_code();
        }
    }
    Ok(())
}
