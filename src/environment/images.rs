//! Gets a task's images ready.

use std::collections::BTreeMap;
use std::path::Path;

use super::context::RunContext;
use crate::agent::Cli;
use crate::agent::fetch::CliSource;
use crate::container::Limits;
use crate::domain::{
    CliFiles, ContainerSettings, Pins, ProgressSink, Result, ScorerProgram, SolutionKind, Task, TaskFile, cache_dir,
};
use crate::image::{self, Image, ImageSet};
use crate::runtime::{CPU_MODEL, Engine, Mount, allocation, usage};
use crate::task::downloads;

/// The images, the CLI and the downloads that a task needs, all ready for use.
#[derive(Clone)]
pub struct Images {
    /// The engine and its images, unless the trial is local.
    pub built: Option<Built>,
    pub cli: Option<CliFiles>,
    /// The hosts that the CLI must reach without the gateway.
    pub vendor_hosts: &'static [&'static str],
    /// The files that the task's downloads add to its own.
    pub downloaded: Vec<TaskFile>,
    /// The processor of the machine on which the task runs.
    cpu_model: Option<String>,
}

/// The images that the engine has for a task.
#[derive(Clone)]
pub struct Built {
    pub engine: Engine,
    pub task: Image,
    /// The image of a Harbor task's separate verifier, if it has one of its own.
    pub verifier: Option<Image>,
    /// The images of a Harbor task's services, by their names.
    pub services: BTreeMap<String, Image>,
    pub scoring: Image,
    /// The image of the agent's container.
    pub agent: Image,
    pub cli_mount: Option<Mount>,
    pub packages_sha256: String,
}

impl Images {
    /// Downloads, pulls and builds whatever is missing.
    #[tracing::instrument(name = "images", skip_all)]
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
            return Ok(Self {
                built: None,
                cli: obtain(cli, progress).await?,
                vendor_hosts,
                downloaded,
                cpu_model: CPU_MODEL.clone(),
            });
        }
        allocation()?.check(1, conditions)?;
        let engine = context.connect().await?;
        Box::pin(super::host_paths::check(engine, task)).await?;
        // It is boxed because each caller's future holds a copy of it, and a debug build then overflows a 2 MiB stack.
        let built = Box::pin(Built::prepare(engine, task, conditions, cli, context));
        // The engine takes longer to describe itself than to find every image.
        let machine = async {
            let limits = Limits::new(engine.facts().await?, allocation()?, conditions.memory, conditions.cpus);
            if !context.engine_choice.accept_ignored_limits {
                limits.check_enforced()?;
            }
            Box::pin(engine.join_machine()).await
        };
        let (cpu_model, (built, cli)) = tokio::try_join!(machine, built)?;
        Ok(Self { built: Some(built), cli, vendor_hosts, downloaded, cpu_model })
    }

    /// Returns our copy of the CLI's program.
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
            cpu_model: self.cpu_model.clone(),
        }
    }
}

impl Built {
    /// Returns the images that an export holds.
    pub fn set(&self) -> ImageSet {
        let Self { task, scoring, verifier, services, .. } = self.clone();
        ImageSet { task, scoring, verifier, services }
    }

    async fn prepare(
        engine: &Engine,
        task: &Task,
        conditions: &ContainerSettings,
        cli: Option<(&dyn Cli, &CliSource)>,
        RunContext { exports, progress, .. }: &RunContext,
    ) -> Result<(Self, Option<CliFiles>)> {
        let (task_image, verifier, services) = match exports {
            Some(exports) => {
                let set = exports.find(task, &conditions.images)?;
                Box::pin(exports.load(engine, &set, progress)).await?;
                (set.task, set.verifier, set.services)
            }
            None => (
                Box::pin(image::task_image(engine, task, &conditions.images, progress)).await?,
                Box::pin(image::verifier_image(engine, task, &conditions.images, progress)).await?,
                Box::pin(image::service_images(engine, task, &conditions.images, progress)).await?,
            ),
        };
        let needs_python = matches!(task.scorer.program, ScorerProgram::Python { .. });
        let (built, cli) = Box::pin(Self::on(engine, task_image, needs_python, cli, progress)).await?;
        // Our layer clears /workspace and /eval. Where the container is the solution, it serves only to try the CLI.
        let agent = if task.solution.shape == SolutionKind::Container { built.task.clone() } else { built.agent };
        Ok((Self { verifier, services, agent, ..built }, cli))
    }

    /// Adds our layer to `base`, and checks that the CLI works in the result.
    pub(super) async fn on(
        engine: &Engine,
        base: Image,
        needs_python: bool,
        cli: Option<(&dyn Cli, &CliSource)>,
        progress: &ProgressSink,
    ) -> Result<(Self, Option<CliFiles>)> {
        let (scoring, packages_sha256) = Box::pin(image::scoring_image(engine, &base, needs_python, progress)).await?;
        let cli = obtain(cli, progress).await?;
        let (agent, cli_mount) = match &cli {
            Some(files) => {
                let (image, mount) = Box::pin(image::agent_image(engine, &scoring, files, progress)).await?;
                (image, Some(mount))
            }
            None => (scoring.clone(), None),
        };
        let engine = engine.clone();
        Ok((
            Self {
                engine,
                task: base,
                verifier: None,
                services: BTreeMap::new(),
                scoring,
                agent,
                cli_mount,
                packages_sha256,
            },
            cli,
        ))
    }
}

async fn obtain(cli: Option<(&dyn Cli, &CliSource)>, progress: &ProgressSink) -> Result<Option<CliFiles>> {
    let Some((cli, source)) = cli else { return Ok(None) };
    Box::pin(cli.origin().obtain(source, progress)).await.map(Some)
}
