//! Containers for a CLI that works on no task. They have no network, and nothing of the host's.

use std::path::PathBuf;

use super::context::RunContext;
use super::images::Built;
use crate::config::ModelAccess;
use crate::container::{Container, ContainerFactory, ContainerRequest, Limits};
use crate::domain::{ContainerSettings, Result, container_layout};
use crate::runtime::archive::{Content, Entry};
use crate::runtime::{ConnectionSink, Mount, User, allocation};
use crate::{image, task};

pub struct CliEnvironment {
    /// Our copy of the CLI's program.
    pub program: PathBuf,
    containers: ContainerFactory,
    cli_mount: Option<Mount>,
}

impl CliEnvironment {
    /// The user who runs the CLI.
    pub const USER: User = User::of(1000);

    /// Gets the image and the CLI ready.
    pub async fn prepare(model: &ModelAccess, settings: &ContainerSettings, context: &RunContext) -> Result<Self> {
        allocation()?.check(1, settings)?;
        let engine = context.connect().await?;
        let name = settings.images.image.as_deref().unwrap_or(task::DEFAULT_IMAGE);
        let base = Box::pin(image::named_image(engine, name, &context.progress)).await?;
        let (built, cli) =
            Box::pin(Built::on(engine, base, false, Some(model.cli_choice()), &context.progress)).await?;
        let limits = Limits::new(engine.facts().await?, allocation()?, settings.memory, settings.cpus);
        Box::pin(engine.join_machine()).await?;
        Ok(Self {
            program: cli.and_then(|cli| cli.files.into_iter().next()).map(|(_, path)| path).unwrap_or_default(),
            containers: ContainerFactory { limits, ..ContainerFactory::new(engine, &built.agent.id) },
            cli_mount: built.cli_mount,
        })
    }

    /// Starts a container whose only way out is `gateway`.
    pub async fn start(&self, gateway: ConnectionSink) -> Result<Container> {
        let home = Entry { owner: Self::USER.uid, ..Entry::new(container_layout::AGENT_HOME, 0o700, Content::Folder) };
        let request = ContainerRequest {
            files: vec![home],
            mounts: Vec::from_iter(self.cli_mount.clone()),
            gateway: Some(gateway),
            ..ContainerRequest::default()
        };
        self.containers.start(request).await
    }
}
