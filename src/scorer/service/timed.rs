//! Confirms a solution whose score depends on speed: alone on the machine, and several times.

use super::ScoringService;
use crate::domain::{Result, TaskFacts, Timings, Version};
use crate::runtime::timing_lock::ExclusiveTimingLock;
use crate::scorer::scoring::Scoring;

const RUNS: usize = 5;

/// Returns the median run. The seed's runs lie in between, and show how the machine did meanwhile.
pub(super) async fn confirm(service: &ScoringService, version: &Version) -> Result<Scoring> {
    let lock = ExclusiveTimingLock::take().await?;
    let service = ScoringService { permits: None, holds_timing_lock: true, ..service.clone() };
    let seed = service.task.solution.seed.as_ref().filter(|seed| *seed != version);
    let (mut runs, mut timings) = (Vec::new(), Timings { was_alone: lock.is_exclusive, ..Timings::default() });
    for _ in 0..RUNS {
        if let Some(seed) = seed {
            timings.seed_scores.push(service.confirm_once(seed).await?.verdict.valid_score());
        }
        let run = service.confirm_once(version).await?;
        timings.scores.push(run.verdict.valid_score());
        runs.push(run);
    }
    // An invalid run counts as the worst.
    let direction = TaskFacts::from(&*service.task).direction();
    let score = |run: &Scoring| run.verdict.valid_score().unwrap_or(direction.worst_possible());
    runs.sort_by(|one, other| direction.compare(score(one), score(other)));
    // A solution that got out of the seal in any run may have done so in this one.
    let weakest = runs.iter().map(|run| run.verdict.isolation).min();
    let mut median = runs.swap_remove(RUNS / 2);
    median.verdict.isolation = weakest.unwrap_or(median.verdict.isolation);
    Ok(Scoring { timings: Some(timings), ..median })
}
