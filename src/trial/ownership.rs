//! Who the agent is, and how it comes to own its two mounts.

use nix::unistd::{getegid, geteuid};

use crate::domain::{Error, Result, container_layout};
use crate::environment::Images;
use crate::runtime::{ChownGuard, Mount, User};

/// The agent's uid when ours is root's, on the host or in the container.
const STAND_IN: User = User::of(1000);

/// The agent's user, and the uid and gid that we must give to the files that we write for it.
pub fn agent_user(images: &Images) -> Result<(User, Option<(u32, u32)>)> {
    let host = User { uid: geteuid().as_raw(), gid: getegid().as_raw() };
    match &images.built {
        Some(built) if built.engine.is_rootless() => Ok((STAND_IN, None)),
        Some(_) if host.uid == 0 => Ok((STAND_IN, Some((STAND_IN.uid, STAND_IN.gid)))),
        _ if (container_layout::GUEST_UID..=container_layout::CANDIDATE_UID).contains(&host.uid) => {
            Err(Error::environment(format!("your uid, {}, is one that the container keeps for itself", host.uid))
                .with_mend("run as another user"))
        }
        _ => Ok((host, None)),
    }
}

/// A rootless engine maps the host's user to root, and the agent to a uid that the host cannot give files to. There,
/// the mounts are the agent's only while it runs. On any other engine this does nothing.
pub struct RootlessChown<'a> {
    images: &'a Images,
    mounts: Vec<Mount>,
    agent: User,
    loan: Option<ChownGuard>,
}

impl<'a> RootlessChown<'a> {
    pub fn new(images: &'a Images, mounts: Vec<Mount>, agent: User) -> Self {
        Self { images, mounts, agent, loan: None }
    }

    /// Until they are taken back, the host can only read them.
    pub async fn lend(&mut self) -> Result<()> {
        self.loan = self.begin().await?;
        Ok(())
    }

    /// False if nothing was lent.
    pub async fn take_back(&mut self) -> Result<bool> {
        let Some(loan) = self.loan.take() else { return Ok(false) };
        if loan.end().await.is_err() {
            self.recover().await?;
        }
        Ok(true)
    }

    /// Takes back what a loan that was cut short has left with the agent.
    pub async fn recover(&mut self) -> Result<()> {
        let Some(loan) = self.begin().await? else { return Ok(()) };
        loan.end().await
    }

    async fn begin(&mut self) -> Result<Option<ChownGuard>> {
        let Some(built) =
            self.images.built.as_ref().filter(|built| built.engine.is_rootless() && !self.mounts.is_empty())
        else {
            return Ok(None);
        };
        Box::pin(ChownGuard::begin(&built.engine, &built.scoring.id, self.mounts.clone(), self.agent)).await.map(Some)
    }
}
