//! Scoring one solution with no agent.

use std::path::Path;

use super::{Bench, Hooks, Images};
use crate::domain::{Conditions, Context, Error, Result, Task, Version};
use crate::gateway::Refusal;
use crate::record::read_version;
use crate::scorer::{Judge, Scoring};

/// The solution at a path that the user gave, or else the seed.
pub fn read_solution(task: &Task, path: Option<&Path>) -> Result<Version> {
    if task.harbor().is_some() {
        let refusal = Error::usage("a Harbor task's solution is the state of a container, so no file can be scored")
            .with_mend("`sandbox run TASK --agent oracle` tests its own solution, and --command any shell line");
        return path.map_or(Ok(Version::of_folder(Vec::new())), |_| Err(refusal));
    }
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
    task: &Task,
    version: &Version,
    conditions: &Conditions,
    hooks: &Hooks,
) -> Result<(Scoring, Vec<Refusal>)> {
    let images = Images::prepare(&hooks.engine, task, conditions, None, &hooks.progress).await?;
    if let Some(details) = task.harbor() {
        return Ok((Box::pin(super::harbor::score(&images, task, details, conditions)).await?, Vec::new()));
    }
    let mut bench = Bench::new(&images, task, conditions).await?;
    bench.judge.turns = hooks.scorings.clone();
    let scoring = bench.judge.confirm(version).await?;
    let is_seed = task.solution.seed.as_ref() == Some(version);
    Ok((if is_seed { Judge::vouch_for_seed(scoring)? } else { scoring }, bench.proxy.take_refusals()))
}
