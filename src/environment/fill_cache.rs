//! Fills a scorer's cache of downloads, for `sandbox build`.

use super::cache::{CacheMode, is_ready, volume};
use super::context::RunContext;
use super::images::Images;
use super::task_environment::TaskEnvironment;
use crate::domain::{ContainerSettings, Error, Progress, Result, Task};

/// Scores the seed, and keeps what its scorer downloads. A cache that was filled before is added to.
pub async fn fill_cache(
    images: &Images,
    task: &Task,
    conditions: &ContainerSettings,
    context: &RunContext,
) -> Result<()> {
    let (Some(built), Some(name)) = (&images.built, &task.environment.cache) else { return Ok(()) };
    let no_seed = || Error::usage(format!("{} has no seed whose scoring could fill its cache", task.name));
    let seed = task.solution.seed.as_ref().ok_or_else(no_seed)?;
    let score_seed = async {
        let environment = TaskEnvironment::with_cache_mode(images, task, conditions, context, CacheMode::Fill).await?;
        environment.scorer.check_seed(environment.scorer.confirm_once(seed).await?).map(|_| 0)
    };
    let _step = Progress::begin(&context.progress, format!("Filling the cache {name}"));
    match is_ready(&built.engine, task).await? {
        true => score_seed.await.map(drop),
        false => built.engine.fill_volume(&volume(name), score_seed).await,
    }
}
