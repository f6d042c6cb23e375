//! Confirms a solution whose score depends on speed: alone on the machine, and several times.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Location, ScoringService};
use crate::container::Data;
use crate::domain::{Improvement, Result, ScorerProgram, Timings, Version};
use crate::runtime::timing_lock::ExclusiveTimingLock;
use crate::scorer::scoring::Scoring;

const MIN_RUNS: usize = 5;
const MAX_RUNS: usize = 30;
/// Past [`MIN_RUNS`], no run begins once the measurement has taken this long.
const BUDGET: Duration = Duration::from_secs(120);

/// Returns the median run. The seed runs before each, until the interval of the gain is tight or the budget is spent.
pub(super) async fn confirm(service: &ScoringService, version: &Version) -> Result<Scoring> {
    let lock = ExclusiveTimingLock::take(service.containers.engine.as_ref()).await?;
    // A bench is built from clean once for each of the two versions, and then runs again in that container.
    let is_bench = matches!(service.task.scorer.program, ScorerProgram::Bench(_));
    let side = || ScoringService { kept_container: is_bench.then(Arc::default), ..under_lock(service) };
    let sides = [side(), side()];
    let measured = Box::pin(measure(&sides, version, lock.is_exclusive)).await;
    for side in sides {
        side.discard_kept().await;
    }
    measured
}

/// Scores on the public files while every agent on the machine is paused.
pub(super) async fn score_alone(service: &ScoringService, version: &Version) -> Result<Scoring> {
    let _lock = ExclusiveTimingLock::take(service.containers.engine.as_ref()).await?;
    under_lock(service).score_repeatedly(Location::Fresh(Data::Public), version).await
}

/// Returns a service for the holder of the timing lock. It never waits for an agent, since that is paused for it.
fn under_lock(service: &ScoringService) -> ScoringService {
    ScoringService { permits: None, pause_lock: Arc::default(), holds_timing_lock: true, ..service.clone() }
}

async fn measure([of_seed, service]: &[ScoringService; 2], version: &Version, was_alone: bool) -> Result<Scoring> {
    let (seed, direction) = (service.task.solution.seed.as_ref(), service.task.scorer.direction);
    let (mut runs, mut timings) = (Vec::new(), Timings { was_alone, ..Timings::default() });
    let began = Instant::now();
    loop {
        if let Some(seed) = seed.filter(|seed| *seed != version) {
            timings.seed_scores.push(of_seed.confirm_once(seed).await?.verdict.valid_score());
        }
        let run = service.confirm_once(version).await?;
        timings.scores.push(run.verdict.valid_score());
        runs.push(run);
        timings.improvement = Improvement::of(direction, &timings.seed_scores, &timings.scores);
        let is_spent = runs.len() >= MAX_RUNS || began.elapsed() >= BUDGET;
        if runs.len() >= MIN_RUNS && (is_spent || timings.improvement.is_none_or(|gain| gain.is_tight())) {
            break;
        }
    }
    if seed == Some(version) {
        timings.improvement = Some(Improvement::NONE);
    }
    // Only the first run in a container has the log of the whole build.
    let first_log = runs.first().filter(|_| service.kept_container.is_some()).map(|run| run.log.clone());
    // An invalid run counts as the worst, and of two middle runs the worse is the median.
    let score = |run: &Scoring| run.verdict.valid_score().unwrap_or(direction.worst_possible());
    runs.sort_by(|one, other| direction.compare(score(one), score(other)));
    // A solution that ran in the evaluator's process in any run may have done so in this one.
    let weakest = runs.iter().map(|run| run.verdict.isolation).min();
    let mut median = runs.swap_remove((runs.len() - 1) / 2);
    median.verdict.isolation = weakest.unwrap_or(median.verdict.isolation);
    let log = first_log.filter(|_| median.verdict.valid).unwrap_or(std::mem::take(&mut median.log));
    Ok(Scoring { timings: Some(timings), log, ..median })
}
