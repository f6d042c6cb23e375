//! A workspace that is bind-mounted: who the agent is, and how it comes to own its two mounts.

use std::path::Path;

use nix::unistd::{getegid, geteuid};

use crate::container::ContainerFactory;
use crate::domain::{Error, Result, container_layout};
use crate::record::{Mounts, name};
use crate::runtime::{ChownGuard, Engine, Mount, MountSource, User};

/// The agent runs as this user when ours is root, on the host or in the container.
const UNPRIVILEGED: User = User::of(1000);

/// Returns the agent's user, and the uid and gid that we must give to the files that we write for it.
pub fn agent_user(containers: &ContainerFactory) -> Result<(User, Option<(u32, u32)>)> {
    let host = User { uid: geteuid().as_raw(), gid: getegid().as_raw() };
    match &containers.engine {
        Some(engine) if engine.maps_users() => Ok((UNPRIVILEGED, None)),
        Some(_) if host.uid == 0 => Ok((UNPRIVILEGED, Some((UNPRIVILEGED.uid, UNPRIVILEGED.gid)))),
        _ if (container_layout::GUEST_UID..=container_layout::CANDIDATE_UID).contains(&host.uid) => {
            Err(Error::environment(format!("your uid, {}, is one that the container keeps for itself", host.uid))
                .with_mend("run as another user"))
        }
        _ => Ok((host, None)),
    }
}

pub fn mounts(on_host: &Mounts) -> Vec<Mount> {
    let bind = |source: &Path, target: &str| Mount {
        source: MountSource::Run(source.to_owned()),
        target: target.into(),
        read_only: false,
    };
    vec![bind(&on_host.workspace, container_layout::WORKSPACE), bind(&on_host.home, container_layout::AGENT_HOME)]
}

/// Returns the mount through which a member sees the results of the team whose run directory is `dir`.
pub fn team_mount(dir: &Path) -> Mount {
    Mount { source: MountSource::Run(dir.join(name::TEAM)), target: container_layout::TEAM.into(), read_only: true }
}

/// Makes the agent the owner of its mounts while it runs. A rootless engine needs that, because it maps the agent to a
/// uid that the host cannot give files to. On any other engine this does nothing.
pub struct RootlessChown {
    /// The factory, if its engine is rootless.
    containers: Option<ContainerFactory>,
    mounts: Vec<Mount>,
    agent: User,
    guard: Option<Box<ChownGuard>>,
}

impl RootlessChown {
    pub fn new(containers: &ContainerFactory, mounts: Vec<Mount>, agent: User) -> Self {
        let is_rootless = containers.engine.as_ref().is_some_and(Engine::is_rootless);
        Self { containers: is_rootless.then(|| containers.clone()), mounts, agent, guard: None }
    }

    /// Makes the agent the owner. Until [`Self::restore`], the host can only read the mounts.
    pub async fn give_to_agent(&mut self) -> Result<()> {
        if let Some(containers) = &self.containers {
            self.guard = Some(Box::new(containers.chown(self.mounts.clone(), self.agent).await?));
        }
        Ok(())
    }

    /// Makes the host's user the owner again, and returns whether the agent had been.
    pub async fn restore(&mut self) -> Result<bool> {
        let Some(guard) = self.guard.take() else { return Ok(false) };
        if let Err(error) = guard.end().await {
            tracing::debug!(cause = error.cause(), "restoring the workspace's owner failed, and is tried again");
            self.recover().await?;
        }
        Ok(true)
    }

    /// Makes the host's user the owner of whatever an earlier guard, cut short, left with the agent.
    pub async fn recover(&mut self) -> Result<()> {
        let Some(containers) = &self.containers else { return Ok(()) };
        containers.chown(self.mounts.clone(), self.agent).await?.end().await
    }
}
