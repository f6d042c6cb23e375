//! Refuses what cannot work under `--local`.

use std::path::Path;

use super::options::ContainerOptions;
use crate::domain::{Error, Result, Task, container_layout};

pub const WARNING: &str = "the agent and the scorer ran as you, on the host, with nothing between them and your files";

/// Refuses what only a container can honour.
pub fn check(options: &ContainerOptions, task: &Task) -> Result<()> {
    let flags = [
        ("--image", options.images.image.is_some()),
        ("--base-image", options.images.base_image.is_some()),
        ("--memory", options.limits.memory.is_some()),
        ("--cpus", options.limits.cpus.is_some()),
        ("--gpus", options.limits.gpus.is_some()),
        ("--isolation", options.isolation.is_some()),
        ("--allow-host", !options.allow_host.is_empty()),
        ("--network", options.network.is_some()),
    ];
    if let Some((flag, _)) = flags.into_iter().find(|(_, is_given)| *is_given) {
        return Err(Error::usage(format!("{flag} cannot apply, because there is no container")).with_mend("remove it"));
    }
    if !task.environment.mounts.is_empty() {
        return Err(Error::usage(format!("{} has mounts, which only a container can have", task.name))
            .with_mend("run it in one, or have its scorer read the data where it is"));
    }
    Ok(())
}

/// Refuses a host whose managed settings a local CLI would obey.
pub fn check_managed_settings() -> Result<()> {
    let has_files = |folder: &&str| Path::new(folder).read_dir().is_ok_and(|mut entries| entries.next().is_some());
    container_layout::MANAGED_SETTINGS.into_iter().find(has_files).map_or(Ok(()), |folder| {
        Err(Error::usage(format!("a local CLI would obey {folder}, which could change who is billed"))
            .with_mend("run the trial in a container"))
    })
}
