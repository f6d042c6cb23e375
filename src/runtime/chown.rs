//! Folders of the host user's, lent to another uid of a rootless engine by a container that does nothing else.

use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions};
use futures::StreamExt;
use tokio::io::AsyncWriteExt;

use super::docker_container::{new_name, remove};
use super::lockdown::configuration;
use super::{ContainerSpec, Engine, Mount, User};
use crate::domain::{Error, Result, text};

/// For a walk of all that an agent has left.
const WALK_LIMIT: Duration = Duration::from_secs(600);

/// If it is only dropped, or we are killed, the folders are back a moment later. So the janitor must not know of it.
pub struct ChownGuard {
    engine: Engine,
    name: String,
    streams: AttachContainerResults,
}

impl ChownGuard {
    /// `image` must hold the guest.
    pub async fn begin(engine: &Engine, image: &str, mounts: Vec<Mount>, borrower: User) -> Result<Self> {
        let name = new_name();
        let loan = Self::start(engine, &name, ContainerSpec { mounts, ..ContainerSpec::of(image) }, borrower).await;
        if loan.is_err() {
            remove(engine, &name).await;
        }
        loan
    }

    /// Ask once no process of the borrower's is left.
    pub async fn end(mut self) -> Result<()> {
        let _ = self.streams.input.write_all(b"\n").await;
        let _ = self.streams.input.flush().await;
        let answer = self.answer().await;
        remove(&self.engine, &self.name).await;
        answer
    }

    async fn start(engine: &Engine, name: &str, spec: ContainerSpec, borrower: User) -> Result<Self> {
        let mut body = configuration(engine, &spec)?;
        let folders = spec.mounts.into_iter().map(|mount| mount.target);
        body.cmd = Some(["lend".to_owned(), borrower.uid.to_string()].into_iter().chain(folders).collect());
        body.user = Some(User::of(0).to_string());
        body.host_config.get_or_insert_default().cap_add =
            Some(["CHOWN", "DAC_OVERRIDE", "FOWNER"].map(Into::into).into());

        let failed = |error| engine.failed("start the container that sets the workspace's owner", &error);
        let options = CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
        engine.docker.create_container(Some(options), body).await.map_err(failed)?;
        let options =
            AttachContainerOptions { stream: true, stdin: true, stdout: true, stderr: true, ..Default::default() };
        let streams = engine.docker.attach_container(name, Some(options)).await.map_err(failed)?;
        engine.docker.start_container(name, None).await.map_err(failed)?;
        let mut loan = Self { engine: engine.clone(), name: name.to_owned(), streams };
        loan.answer().await.map(|()| loan)
    }

    async fn answer(&mut self) -> Result<()> {
        let why = match tokio::time::timeout(WALK_LIMIT, self.streams.output.next()).await {
            Ok(Some(Ok(LogOutput::StdOut { .. }))) => return Ok(()),
            Ok(Some(Ok(complaint))) => text::one_line(&complaint.to_string(), 300),
            Ok(_) => "its container was stopped".into(),
            Err(_) => "it took too long".into(),
        };
        Err(Error::environment(format!("cannot set the workspace's owner: {why}"))
            .with_mend("see that the engine runs, and go on with `sandbox resume`"))
    }
}
