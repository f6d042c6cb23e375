//! `sandbox build`.

use std::path::PathBuf;

use serde::Serialize;

use super::terminal::{Terminal, plain};
use crate::domain::{Conditions, Error, Grant, HostRule, Network, Pins, Result, Task};
use crate::runtime::Engine;
use crate::task;
use crate::trial::{self, AgentOptions, Consent, ContainerOptions, Hooks, ImageOptions, Images};

#[derive(clap::Args)]
pub struct Arguments {
    /// Each a task's folder or manifest, in any supported format
    #[arg(required = true, value_name = "TASK")]
    tasks: Vec<PathBuf>,
    #[command(flatten)]
    reading: task::TaskOptions,
    #[command(flatten)]
    agent: AgentOptions,
    #[command(flatten)]
    images: ImageOptions,
    /// Fill a task's cache with only these hosts in reach, in place of the open network that --grant network gives it
    #[arg(long, value_name = "HOST", value_delimiter = ',', help_heading = "Access")]
    allow_host: Vec<HostRule>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Serialize)]
struct Built {
    task: String,
    #[serde(flatten)]
    pins: Pins,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, hooks: &Hooks) -> Result<u8> {
    let cli = trial::choose_cli(&arguments.agent, false)?;
    let tasks = arguments.tasks.iter().map(|path| arguments.reading.load(path)).collect::<Result<Vec<_>>>()?;
    let cli = cli.as_ref().map(|(cli, source)| (*cli, source));
    let mut built = Vec::new();
    for task in tasks {
        let conditions =
            Conditions { images: arguments.images.choice(), local: task.environment.local, ..Conditions::default() };
        if let Some(first) = task.downloads.first().filter(|_| !arguments.consent.grant.contains(&Grant::Network)) {
            return Err(Error::usage(format!("{} asks to download files, such as {}", task.name, first.url))
                .with_mend("if you trust it with that, give --grant network"));
        }
        let filling = filling(&arguments, &task, hooks).await?;
        let images = Images::prepare(&hooks.engine, &task, &conditions, cli, &hooks.progress).await?;
        if let Some(conditions) = filling {
            trial::cache::fill(&images, &task, &conditions, hooks).await?;
        }
        built.push(Built { task: task.name, pins: images.pins() });
    }
    let line = |Built { task, pins }: &Built| match pins.agent_image.as_ref().zip(pins.task_image.as_ref()) {
        Some((agent_image, task_image)) => plain(format!("{task}: {agent_image} is ready, on {task_image}\n")),
        None => plain(format!("{task}: it is local, and has no image\n")),
    };
    terminal.result(&built, || built.iter().map(line).collect());
    Ok(0)
}

/// The conditions under which the task's cache is to be filled, if it is.
async fn filling(arguments: &Arguments, task: &Task, hooks: &Hooks) -> Result<Option<Conditions>> {
    let Arguments { images, allow_host, consent, .. } = arguments;
    if task.environment.cache.is_none() || task.environment.local {
        return Ok(None);
    }
    if allow_host.is_empty() && !consent.grant.contains(&Grant::Network) {
        let is_ready = trial::cache::is_ready(hooks.engine.get_or_try_init(Engine::connect).await?, task).await?;
        let refusal = Error::usage(format!("the scorer of {} needs a network once, to fill its cache", task.name))
            .with_mend("give --grant network, or name the hosts with --allow-host");
        return if is_ready { Ok(None) } else { Err(refusal) };
    }
    let options = ContainerOptions {
        images: images.clone(),
        allow_host: allow_host.clone(),
        network: allow_host.is_empty().then_some(Network::Bridge),
        consent: consent.clone(),
        ..ContainerOptions::default()
    };
    options.conditions(task).map(Some)
}
