//! Gives the host user's folders to another uid of a rootless engine, through a container that does nothing else.

use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use futures::StreamExt;
use tokio::io::AsyncWriteExt;

use super::docker_container::{launch, new_name, remove};
use super::lockdown::configuration;
use super::{ContainerSpec, Engine, Mount, User};
use crate::domain::{Error, Result, text};

/// This allows for a walk of all that an agent has left.
const WALK_LIMIT: Duration = Duration::from_secs(600);

/// Keeps the folders with their new owner. If it is dropped, or we are killed, its container restores the owner and
/// ends, so the janitor must not remove that container.
pub struct ChownGuard {
    engine: Engine,
    name: String,
    streams: AttachContainerResults,
}

impl ChownGuard {
    /// Gives `mounts` to `owner`. `image` must hold the guest.
    pub async fn begin(engine: &Engine, image: &str, mounts: Vec<Mount>, owner: User) -> Result<Self> {
        let name = new_name();
        let guard = Self::start(engine, &name, ContainerSpec { mounts, ..ContainerSpec::of(image) }, owner).await;
        if guard.is_err() {
            remove(engine, &name).await;
        }
        guard
    }

    /// Restores the owner. Call it once no process of the temporary owner's is left.
    pub async fn end(mut self) -> Result<()> {
        let input = &mut self.streams.input;
        if let Err(error) = input.write_all(b"\n").await.and(input.flush().await) {
            tracing::debug!(%error, "the container that sets the workspace's owner is gone");
        }
        let answer = self.answer().await;
        remove(&self.engine, &self.name).await;
        answer
    }

    async fn start(engine: &Engine, name: &str, spec: ContainerSpec, owner: User) -> Result<Self> {
        let mut body = configuration(engine, &spec)?;
        let folders = spec.mounts.iter().map(|mount| mount.target.clone());
        body.cmd = Some(["chown-while-open".to_owned(), owner.uid.to_string()].into_iter().chain(folders).collect());
        body.user = Some(User::of(0).to_string());
        body.host_config.get_or_insert_default().cap_add =
            Some(["CHOWN", "DAC_OVERRIDE", "FOWNER"].map(Into::into).into());

        let streams = launch(engine, name, body, spec).await?;
        let mut guard = Self { engine: engine.clone(), name: name.to_owned(), streams };
        guard.answer().await.map(|()| guard)
    }

    async fn answer(&mut self) -> Result<()> {
        let why = match tokio::time::timeout(WALK_LIMIT, self.streams.output.next()).await {
            Ok(Some(Ok(LogOutput::StdOut { .. }))) => return Ok(()),
            Ok(Some(Ok(stderr))) => text::one_line(&stderr.to_string(), 300),
            Ok(_) => "its container was stopped".into(),
            Err(_) => "it took too long".into(),
        };
        Err(Error::environment(format!("cannot set the workspace's owner: {why}"))
            .with_mend("check that the engine runs")
            .resumable())
    }
}
