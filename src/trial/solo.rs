//! Scoring one solution with no agent.

use std::path::Path;
use std::sync::Arc;

use super::{ImageOptions, Images, LimitOptions};
use crate::domain::{Context, Error, ProgressSink, Result, Task, Version};
use crate::record::read_version;
use crate::runtime::Engine;
use crate::scorer::{Judge, Scoring};

/// The solution at a path that the user gave, or else the seed.
pub fn read_solution(task: &Task, path: Option<&Path>) -> Result<Version> {
    let Some(path) = path else {
        let no_seed = || Error::usage(format!("{} has no seed", task.name)).with_mend("name a solution to score");
        return task.solution.seed.clone().ok_or_else(no_seed);
    };
    let cannot = || format!("cannot score {}", path.display());
    let real = path.canonicalize().or_usage(cannot)?;
    let place = real.parent().zip(real.file_name().and_then(|name| name.to_str()));
    let (folder, name) = place.ok_or("its name is not UTF-8").or_usage(cannot)?;
    read_version(folder, name, &task.solution.shape)
        .and_then(|version| version.ok_or("it is gone".into()))
        .or_usage(cannot)
}

/// Scores as a confirmation does: in a fresh container, with the private files.
pub async fn score(
    task: Arc<Task>,
    version: &Version,
    (images, limits): (&ImageOptions, &LimitOptions),
    progress: &ProgressSink,
) -> Result<Scoring> {
    let engine = Engine::connect().await?;
    let images = Images::prepare(&engine, &task, &images.choice(), None, progress).await?;
    let (memory, cpus) = (limits.memory.or(task.environment.memory), limits.cpus.or(task.environment.cpus));
    let is_seed = task.solution.seed.as_ref() == Some(version);
    let scoring = images.judge(&engine, task, memory, cpus).await?.confirm(version).await?;
    if is_seed { Judge::vouch_for_seed(scoring) } else { Ok(scoring) }
}
