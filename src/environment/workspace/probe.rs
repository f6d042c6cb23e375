//! Finds out whether a container can see a run directory and write there, by trying it.

use std::path::Path;
use std::time::Duration;

use super::bind;
use crate::container::{
    Container, ContainerFactory, ContainerRequest, GuestCommand, OutputLimits, stopped_from_outside,
};
use crate::domain::{Context, Error, Result, container_layout};
use crate::record::Mounts;
use crate::runtime::{Engine, User};

const LIMITS: OutputLimits = OutputLimits::head(300, Duration::from_secs(60));

/// Returns why `error`, from starting a container with the folders mounted, shows that they cannot be.
pub fn refusal(error: &Error, on_host: &Mounts) -> Option<String> {
    let is_about = |folder: &Path| error.cause().contains(&*folder.to_string_lossy());
    (is_about(&on_host.workspace) || is_about(&on_host.home)).then(|| "the engine cannot see this directory".into())
}

/// Has `agent` remove a file that only this very workspace holds. Returns why it could not, if it could not.
pub async fn obstacle(engine: &Engine, container: &Container, on_host: &Mounts, agent: User) -> Result<Option<String>> {
    let name = format!(".probe-{:016x}", rand::random::<u64>());
    on_host.put(&name, 0o600, &[])?;
    // A rootless engine's root is our own user, who owns the folder until the agent starts.
    let user = if engine.is_rootless() { User::of(0) } else { agent };
    let paths = [format!("{}/{name}", container_layout::WORKSPACE)];
    let output = container.run(user, GuestCommand::Remove(&paths), &[], LIMITS).await;
    let was_left = std::fs::remove_file(on_host.workspace.join(name)).is_ok();
    Ok(match output?.code {
        _ if !was_left => None,
        _ if container.is_lost().await => return Err(stopped_from_outside()),
        _ if engine.facts().await?.remaps_users => {
            Some("the engine remaps users, so the agent cannot write here".into())
        }
        Some(0) => Some("the engine sees another directory at this path".into()),
        _ => Some("a container cannot write to this directory".into()),
    })
}

/// Returns why a run directory below `folder` cannot be mounted, if it cannot.
pub async fn below(engine: &Engine, folder: &Path) -> Result<Option<String>> {
    let cannot = || format!("cannot make a folder in {}", folder.display());
    let folder = folder.canonicalize().or_environment(cannot)?;
    let dir = tempfile::Builder::new().prefix(".sandbox-probe-").tempdir_in(&folder).or_environment(cannot)?;
    engine.facts().await?;
    let containers = ContainerFactory::new(engine, &engine.guest_image().await?);
    let (agent, owner) = bind::agent_user(&containers)?;
    let on_host = Mounts::create(dir.path(), owner)?;
    let request = ContainerRequest { mounts: bind::mounts(&on_host), ..ContainerRequest::default() };
    let container = match containers.start(request).await {
        Ok(container) => container,
        Err(error) => return refusal(&error, &on_host).map(Some).ok_or(error),
    };
    let obstacle = obstacle(engine, &container, &on_host, agent).await;
    container.remove().await;
    obstacle
}
