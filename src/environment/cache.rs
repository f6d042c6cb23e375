//! The scorer's cache of downloads. Only the seed's scoring under `sandbox build` can write it, so no agent can.

use crate::container::HostAccess;
use crate::domain::{Context, Error, Result, Task, cache_dir, container_layout};
use crate::runtime::archive::{Content, Entry};
use crate::runtime::{Engine, Mount, MountSource, usage::hold};

const OFFLINE_SWITCHES: [&str; 3] = ["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CacheMode {
    Read,
    Fill,
}

pub(super) fn volume(name: &str) -> String {
    format!("sandbox-cache-{name}")
}

/// Gives the scorer its cache, if its task has one.
pub(super) async fn attach(
    engine: Option<&Engine>,
    access: &mut HostAccess,
    task: &mut Task,
    mode: CacheMode,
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
            std::fs::create_dir_all(&folder).or_environment(|| format!("cannot create {}", folder.display()))?;
            folder.to_string_lossy().into_owned()
        }
        Some(engine) if mode == CacheMode::Read && !engine.has_filled_volume(&volume(name)).await? => {
            return Err(Error::environment(format!("the cache `{name}`, which {} needs, is empty", task.name))
                .with_mend(format!("run `sandbox build {} --grant network`", task.source.display())));
        }
        Some(_) => {
            let target = format!("{}/cache", container_layout::SCORER_MOUNTS);
            if mode == CacheMode::Fill {
                access
                    .files
                    .push(Entry { owner: container_layout::SCORER_UID, ..Entry::new(&target, 0o755, Content::Folder) });
            } else {
                variables.extend(OFFLINE_SWITCHES.map(|switch| (switch.to_owned(), "1".to_owned())));
            }
            let source = MountSource::Volume(volume(name));
            access.mounts.push(Mount { source, target: target.clone(), read_only: mode == CacheMode::Read });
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
