//! The scorer's cache of downloads. Only the seed's scoring under `sandbox build` can write it, so no agent can.

use super::{Images, RunContext, TaskEnvironment};
use crate::domain::{ContainerSettings, Error, Progress, Result, Task, container_layout};
use crate::runtime::archive::{Content, Entry};
use crate::runtime::{Engine, Mount, MountSource, cache_dir, usage::hold};
use crate::scorer::{HostAccess, ScoringService};

const OFFLINE_SWITCHES: [&str; 3] = ["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Fill,
}

fn volume(name: &str) -> String {
    format!("sandbox-cache-{name}")
}

/// Gives the scorer its cache, if its task has one.
pub(super) async fn attach(
    engine: Option<&Engine>,
    outlet: &mut HostAccess,
    task: &mut Task,
    usage: Use,
) -> Result<()> {
    let Some(name) = &task.environment.cache else { return Ok(()) };
    if engine.is_some() {
        hold(&volume(name)).await;
    }
    let variables = &mut task.environment.scorer_env;
    let place = match engine {
        None => {
            let folder = cache_dir()?.join("local-tasks").join(name);
            hold(&folder.to_string_lossy()).await;
            let _ = std::fs::create_dir_all(&folder);
            folder.to_string_lossy().into_owned()
        }
        Some(engine) if usage == Use::Read && !engine.has_filled_volume(&volume(name)).await? => {
            return Err(Error::environment(format!("the cache `{name}`, which {} needs, is empty", task.name))
                .with_mend(format!("run `sandbox build {} --grant network`", task.source.display())));
        }
        Some(_) => {
            let target = format!("{}/cache", container_layout::SCORER_MOUNTS);
            if usage == Use::Fill {
                outlet
                    .files
                    .push(Entry { owner: container_layout::SCORER_UID, ..Entry::new(&target, 0o755, Content::Folder) });
            } else {
                variables.extend(OFFLINE_SWITCHES.map(|switch| (switch.to_owned(), "1".to_owned())));
            }
            let source = MountSource::Volume(volume(name));
            outlet.mounts.push(Mount { source, target: target.clone(), read_only: usage == Use::Read });
            target
        }
    };
    variables.extend([("HF_HOME".into(), format!("{place}/huggingface")), ("XDG_CACHE_HOME".into(), place)]);
    Ok(())
}

/// Whether a run of `task` would find the cache that it needs.
pub async fn is_ready(engine: &Engine, task: &Task) -> Result<bool> {
    let Some(name) = &task.environment.cache else { return Ok(true) };
    hold(&volume(name)).await;
    engine.has_filled_volume(&volume(name)).await
}

/// Scores the seed, and keeps what its scorer downloads. A cache that was filled before is added to.
pub async fn fill(images: &Images, task: &Task, conditions: &ContainerSettings, context: &RunContext) -> Result<()> {
    let (Some(built), Some(name)) = (&images.built, &task.environment.cache) else { return Ok(()) };
    let no_seed = || Error::usage(format!("{} has no seed whose scoring could fill its cache", task.name));
    let seed = task.solution.seed.as_ref().ok_or_else(no_seed)?;
    let score_seed = async {
        let bench = TaskEnvironment::using_cache(images, task, conditions, Use::Fill).await?;
        ScoringService::vouch_for_seed(bench.judge.confirm_once(seed).await?).map(|_| 0)
    };
    (context.progress)(Progress::Began(format!("Filling the cache {name}")));
    let filled = match is_ready(&built.engine, task).await? {
        true => score_seed.await.map(drop),
        false => built.engine.fill_volume(&volume(name), score_seed).await,
    };
    (context.progress)(Progress::Ended);
    filled
}
