//! Getting a task's images ready.

use crate::agent::Cli;
use crate::agent::fetch::{self, CliSource};
use crate::domain::{CliFiles, ImageChoice, Pins, ProgressSink, Result, Task};
use crate::image::{self, Image};
use crate::runtime::{Engine, Mount};

pub struct Images {
    task: Image,
    pub scoring: Image,
    /// The scoring image again, if there is no CLI.
    pub agent: Image,
    pub cli: Option<CliFiles>,
    /// Holds the CLI.
    pub cli_mount: Option<Mount>,
}

impl Images {
    pub async fn prepare(
        engine: &Engine,
        task: &Task,
        choice: &ImageChoice,
        cli: Option<(&dyn Cli, &CliSource)>,
        progress: &ProgressSink,
    ) -> Result<Self> {
        // Boxed, because each caller's future holds a copy of these, and a debug build then overflows a 2 MiB stack.
        let task_image = Box::pin(image::task_image(engine, task, choice, progress)).await?;
        let scoring = Box::pin(image::scoring_image(engine, task, &task_image, progress)).await?;
        let Some((cli, source)) = cli else {
            return Ok(Self { task: task_image, agent: scoring.clone(), scoring, cli: None, cli_mount: None });
        };
        let files = Box::pin(fetch::obtain(cli.distribution(), source, progress)).await?;
        let (agent, mount) = Box::pin(image::agent_image(engine, &scoring, &files, progress)).await?;
        Ok(Self { task: task_image, scoring, agent, cli: Some(files), cli_mount: Some(mount) })
    }

    pub fn pins(&self) -> Pins {
        Pins {
            task_image: self.task.name.clone(),
            task_image_id: self.task.id.clone(),
            agent_image: self.agent.name.clone(),
            agent_image_id: self.agent.id.clone(),
            agent_version: self.cli.as_ref().and_then(|cli| cli.version.clone()),
            agent_sha256: self.cli.as_ref().map(|cli| cli.sha256.clone()),
        }
    }
}
