//! Getting a task's images ready.

use std::path::Path;

use super::RunContext;
use crate::agent::Cli;
use crate::agent::fetch::CliSource;
use crate::domain::{CliFiles, ContainerSettings, Pins, ProgressSink, Result, Task, TaskFile};
use crate::image::{self, Image, Set};
use crate::runtime::{CPU_MODEL, Engine, Mount, allocation, cache_dir, usage};
use crate::task::downloads;

pub struct Images {
    /// `None` for a local trial.
    pub built: Option<Built>,
    pub cli: Option<CliFiles>,
    /// What the CLI must reach without the gateway.
    pub vendor_hosts: &'static [&'static str],
    /// What the task's downloads add to its files.
    pub downloaded: Vec<TaskFile>,
}

pub struct Built {
    pub engine: Engine,
    pub task: Image,
    /// That of a Harbor task's separate verifier, if it has its own.
    pub verifier: Option<Image>,
    pub scoring: Image,
    /// The scoring image again, if there is no CLI.
    pub agent: Image,
    pub cli_mount: Option<Mount>,
    pub packages_sha256: String,
}

impl Images {
    /// The engine is connected when it is first needed, so that many trials can share it and a local one needs none.
    pub async fn prepare(
        task: &Task,
        conditions: &ContainerSettings,
        cli: Option<(&dyn Cli, &CliSource)>,
        context: &RunContext,
    ) -> Result<Self> {
        let progress = &context.progress;
        let mut downloaded = Vec::new();
        for download in &task.downloads {
            let cache = cache_dir()?;
            usage::hold(&downloads::place(download, &cache).to_string_lossy()).await;
            downloaded.extend(Box::pin(downloads::fetch(download, &cache, progress)).await?);
        }
        let vendor_hosts = cli.and_then(|(cli, _)| cli.route().direct()).map_or(&[][..], |direct| direct.hosts);
        if conditions.local {
            return Ok(Self { built: None, cli: obtain(cli, progress).await?, vendor_hosts, downloaded });
        }
        allocation()?.check(1, conditions)?;
        let engine = context.engine.get_or_try_init(Engine::connect).await?;
        if task.environment.docker_access {
            super::siblings::socket(engine).await?;
        }
        // Boxed, because each caller's future holds a copy of it, and a debug build then overflows a 2 MiB stack.
        let built = Box::pin(Built::prepare(engine, task, conditions, cli, context));
        // The engine takes longer to describe itself than to find every image.
        let (_, (built, cli)) = tokio::try_join!(engine.facts(), built)?;
        Ok(Self { built: Some(built), cli, vendor_hosts, downloaded })
    }

    /// Our copy of the CLI's program.
    pub fn program(&self) -> Option<&Path> {
        self.cli.as_ref()?.files.first().map(|(_, path)| path.as_path())
    }

    pub fn pins(&self) -> Pins {
        let built = self.built.as_ref();
        Pins {
            task_image: built.map(|built| built.task.name.clone()),
            task_image_id: built.map(|built| built.task.id.clone()),
            agent_image: built.map(|built| built.agent.name.clone()),
            agent_image_id: built.map(|built| built.agent.id.clone()),
            agent_version: self.cli.as_ref().and_then(|cli| cli.version.clone()),
            agent_sha256: self.cli.as_ref().map(|cli| cli.sha256.clone()),
            packages_sha256: built.map(|built| built.packages_sha256.clone()),
            cpu_model: CPU_MODEL.clone(),
        }
    }
}

impl Built {
    /// What an export holds.
    pub fn set(&self) -> Set {
        Set { task: self.task.clone(), scoring: self.scoring.clone(), verifier: self.verifier.clone() }
    }

    async fn prepare(
        engine: &Engine,
        task: &Task,
        conditions: &ContainerSettings,
        cli: Option<(&dyn Cli, &CliSource)>,
        RunContext { exports, progress, .. }: &RunContext,
    ) -> Result<(Self, Option<CliFiles>)> {
        let (task_image, verifier) = match exports {
            Some(exports) => {
                let set = exports.find(task, &conditions.images)?;
                Box::pin(exports.load(engine, &set, progress)).await?;
                (set.task, set.verifier)
            }
            None => (
                Box::pin(image::task_image(engine, task, &conditions.images, progress)).await?,
                Box::pin(image::verifier_image(engine, task, &conditions.images, progress)).await?,
            ),
        };
        let (scoring, packages_sha256) = Box::pin(image::scoring_image(engine, task, &task_image, progress)).await?;
        let (mut agent, mut cli_mount, cli) = (scoring.clone(), None, obtain(cli, progress).await?);
        if let Some(files) = &cli {
            let (checked, mount) = Box::pin(image::agent_image(engine, &scoring, files, progress)).await?;
            (agent, cli_mount) = (checked, Some(mount));
        }
        if task.harbor().is_some() {
            // Our layer clears /workspace and /eval, so there it serves only to try the CLI.
            agent = task_image.clone();
        }
        Ok((
            Self { engine: engine.clone(), task: task_image, verifier, scoring, agent, cli_mount, packages_sha256 },
            cli,
        ))
    }
}

async fn obtain(cli: Option<(&dyn Cli, &CliSource)>, progress: &ProgressSink) -> Result<Option<CliFiles>> {
    let Some((cli, source)) = cli else { return Ok(None) };
    Box::pin(cli.origin().obtain(source, progress)).await.map(Some)
}
