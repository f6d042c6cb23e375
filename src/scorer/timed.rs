//! Confirming a solution whose score depends on speed: alone on the machine, and several times.

use super::{Scoring, ScoringService};
use crate::domain::{Result, Timings, Version};
use crate::runtime::timing_lock::ExclusiveTimingLock;

const RUNS: usize = 5;

/// The median run. The seed's runs lie in between, and show how the machine did meanwhile.
pub(super) async fn confirm(judge: &ScoringService, version: &Version) -> Result<Scoring> {
    let quiet = ExclusiveTimingLock::take().await?;
    let judge = ScoringService { turns: None, has_machine: true, ..judge.clone() };
    let seed = judge.task.solution.seed.as_ref().filter(|seed| *seed != version);
    let (mut runs, mut timings) = (Vec::new(), Timings { was_alone: quiet.is_whole, ..Timings::default() });
    for _ in 0..RUNS {
        if let Some(seed) = seed {
            timings.seed_scores.push(judge.confirm_once(seed).await?.verdict.valid_score());
        }
        let run = judge.confirm_once(version).await?;
        timings.scores.push(run.verdict.valid_score());
        runs.push(run);
    }
    // An invalid run counts as the worst.
    let rank = |run: &Scoring| run.verdict.valid_score().unwrap_or(f64::NEG_INFINITY);
    runs.sort_by(|one, other| rank(one).total_cmp(&rank(other)));
    // A solution that got out of the seal in any run may have done so in this one.
    let weakest = runs.iter().map(|run| run.verdict.isolation).min();
    let mut median = runs.swap_remove(RUNS / 2);
    median.verdict.isolation = weakest.unwrap_or(median.verdict.isolation);
    Ok(Scoring { timings: Some(timings), ..median })
}
