//! Confirms a solution whose score depends on speed: alone on the machine, and several times.

use std::time::{Duration, Instant};

use super::ScoringService;
use crate::domain::{Improvement, Result, Timings, Version};
use crate::runtime::timing_lock::ExclusiveTimingLock;
use crate::scorer::scoring::Scoring;

const MIN_RUNS: usize = 5;
const MAX_RUNS: usize = 30;
/// Past [`MIN_RUNS`], no run begins once the measurement has taken this long.
const BUDGET: Duration = Duration::from_secs(120);

/// Returns the median run. The seed runs before each, until the interval of the gain is tight or the budget is spent.
pub(super) async fn confirm(service: &ScoringService, version: &Version) -> Result<Scoring> {
    let lock = ExclusiveTimingLock::take().await?;
    let service = ScoringService { permits: None, holds_timing_lock: true, ..service.clone() };
    let (seed, direction) = (service.task.solution.seed.as_ref(), service.task.scorer.direction);
    let (mut runs, mut timings) = (Vec::new(), Timings { was_alone: lock.is_exclusive, ..Timings::default() });
    let began = Instant::now();
    loop {
        if let Some(seed) = seed.filter(|seed| *seed != version) {
            timings.seed_scores.push(service.confirm_once(seed).await?.verdict.valid_score());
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
    // An invalid run counts as the worst, and of two middle runs the worse is the median.
    let score = |run: &Scoring| run.verdict.valid_score().unwrap_or(direction.worst_possible());
    runs.sort_by(|one, other| direction.compare(score(one), score(other)));
    // A solution that ran in the evaluator's process in any run may have done so in this one.
    let weakest = runs.iter().map(|run| run.verdict.isolation).min();
    let mut median = runs.swap_remove((runs.len() - 1) / 2);
    median.verdict.isolation = weakest.unwrap_or(median.verdict.isolation);
    Ok(Scoring { timings: Some(timings), ..median })
}
