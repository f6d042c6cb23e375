//! Refuses a target that is met before the search has begun.

use super::kind::scoring_environment;
use super::lineage::Source;
use crate::config::TrialConfig;
use crate::domain::{Error, Result, show_score};
use crate::environment::RunContext;

/// Scores the version that a new trial would start from. A failure to score it is left for the trial to meet and record.
pub async fn check_target(TrialConfig { task, settings, .. }: &TrialConfig, context: &RunContext) -> Result<()> {
    let Some(target) = settings.search.target else { return Ok(()) };
    let (name, start) = match &settings.search.parent {
        Some(parent) => ("the version from --from", Some(Source::read(task, &parent.path)?.version)),
        None => ("the seed", task.solution.seed.clone()),
    };
    let Some(start) = start else { return Ok(()) };
    let score = async {
        let environment = Box::pin(scoring_environment(task, &settings.conditions, context)).await.ok()?;
        Box::pin(environment.scorer.score(None, &start)).await.ok()?.verdict.valid_score()
    };
    let direction = task.scorer.direction;
    match context.cancel.run_until_cancelled(score).await.flatten() {
        Some(score) if direction.meets(score, target) => {
            let cause =
                format!("--target {target}: {name} of {} already meets that, with {}", task.name, show_score(score));
            Err(Error::usage(cause).with_mend(format!("give a {} one", direction.comparative())))
        }
        _ => Ok(()),
    }
}
