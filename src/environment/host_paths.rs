//! Checks that the engine can see the folders of this machine that a task asks for.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::container::{ContainerFactory, ContainerRequest, GuestCommand, OutputLimits};
use crate::domain::{Context, Error, Result, Task, TaskMount, container_layout};
use crate::runtime::{Engine, Mount, MountSource, User};

const TARGET: &str = "/mounted";
const LIMITS: OutputLimits = OutputLimits::head(100, Duration::from_secs(60));

/// The paths that each engine has been shown to see.
static SEEN: Mutex<BTreeSet<(String, PathBuf)>> = Mutex::new(BTreeSet::new());

/// Refuses a task whose host mounts, or whose access to the engine, cannot work with `engine`.
pub async fn check(engine: &Engine, task: &Task) -> Result<()> {
    let refuse = |what: String, path: &Path, help: &str| {
        let cause = format!("{what}, but the engine at {} cannot see {}", engine.endpoint(), path.display());
        Error::environment(cause).with_mend(format!("{help}run sandbox on the engine's own machine"))
    };
    for mount in &task.environment.mounts {
        if let Some(path) = TaskMount::host_path(mount)
            && !is_seen(engine, path, path).await?
        {
            let what = format!("`environment.mounts` has a host mount at {}", mount.target);
            return Err(refuse(what, path, "move the data into the task's folder, or "));
        }
    }
    if task.environment.docker_access {
        super::siblings::socket(engine).await?;
        let (shared, cannot) = (Path::new("/tmp"), || "cannot make a folder to share with sibling containers");
        if !is_seen(engine, shared, tempfile::tempdir_in(shared).or_environment(cannot)?.path()).await? {
            return Err(refuse("`environment.docker_access` shares a folder with its containers".into(), shared, ""));
        }
    }
    Ok(())
}

/// Whether a container sees `path`, by mounting `sample`, which lies at or below it, and comparing its time.
async fn is_seen(engine: &Engine, path: &Path, sample: &Path) -> Result<bool> {
    let key = (engine.endpoint().to_owned(), path.to_owned());
    if SEEN.lock().unwrap_or_else(PoisonError::into_inner).contains(&key) {
        return Ok(true);
    }
    let modified =
        || sample.metadata().map(|it| it.mtime()).or_environment(|| format!("cannot read {}", path.display()));
    let (before, _) = (modified()?, engine.facts().await?);
    let mounts = vec![Mount { source: MountSource::Host(sample.to_owned()), target: TARGET.into(), read_only: true }];
    let containers = ContainerFactory::new(engine, &engine.guest_image().await?);
    let container = match containers.start(ContainerRequest { mounts, ..ContainerRequest::default() }).await {
        Err(error) if error.cause().contains(&*sample.to_string_lossy()) => return Ok(false),
        started => started?,
    };
    let output =
        container.run(User::of(container_layout::GUEST_UID), GuestCommand::Modified(TARGET), &[], LIMITS).await;
    container.remove().await;
    let (there, after) = (String::from_utf8_lossy(&output?.stdout).parse(), modified()?);
    let is_same = there.is_ok_and(|there| (before..=after).contains(&there));
    SEEN.lock().unwrap_or_else(PoisonError::into_inner).extend(is_same.then_some(key));
    Ok(is_same)
}
