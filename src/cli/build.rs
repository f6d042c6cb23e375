//! `sandbox build`, which prepares the images and caches of tasks ahead of a run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::terminal::{Terminal, plain};
use crate::config::{self, AgentOptions, Consent, ContainerOptions, ImageOptions, Options};
use crate::domain::{ContainerSettings, Error, Grant, HostRule, Network, Pins, Result, Task, units};
use crate::environment::{Images, RunContext, fill_cache, is_cache_ready};
use crate::image::Exports;
use crate::sweep::{self, SweepFile};
use crate::task;

#[derive(clap::Args)]
pub struct Arguments {
    /// Each a task's folder or manifest, in any supported format, or a sweep.yaml
    #[arg(required = true, value_name = "TASK")]
    tasks: Vec<PathBuf>,
    /// Also export the images into this sweep's directory, for its workers to load
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    task_options: task::TaskOptions,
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

/// What was built for one task, as `--json` prints it.
#[derive(Serialize, PartialEq)]
struct Built {
    task: String,
    #[serde(flatten)]
    pins: Pins,
    /// The size of the task's archive in `--out`. Tasks with the same images share the archive.
    exported_bytes: Option<u64>,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let targets = arguments.tasks.iter().map(|path| arguments.targets(path)).collect::<Result<Vec<_>>>()?.concat();
    let clis = targets.iter().map(|(_, options)| config::choose_cli(&options.agent, options.command.is_some()));
    let clis = clis.collect::<Result<Vec<_>>>()?;
    arguments.out.as_deref().map_or(Ok(()), sweep::check_directory)?;
    let exports = arguments.out.as_deref().map(Exports::of);
    let mut built = Vec::new();
    for ((task, Options { container, .. }), cli) in targets.iter().zip(&clis) {
        let local = task.environment.local || container.local;
        let settings = ContainerSettings { images: container.images.choice(), local, ..ContainerSettings::default() };
        if let Some(first) = task.downloads.first().filter(|_| !container.consent.grant.contains(&Grant::Network)) {
            return Err(Error::usage(format!("{} asks to download files, such as {}", task.name, first.url))
                .with_mend("if you trust it with that, give --grant network"));
        }
        let fill_settings = if local { None } else { cache_fill_settings(container, task, context).await? };
        let images =
            Images::prepare(task, &settings, cli.as_ref().map(|(cli, source)| (*cli, source)), context).await?;
        if let Some(settings) = fill_settings {
            fill_cache(&images, task, &settings, context).await?;
        }
        let mut one = Built { task: task.name.clone(), pins: images.pins(), exported_bytes: None };
        if let Some((exports, images)) = exports.as_ref().zip(images.built.as_ref()) {
            let (wanted, set) = ((&**task, &settings.images), images.set());
            one.exported_bytes = Some(exports.save(&images.engine, wanted, &set, &context.progress).await?);
        }
        if !built.contains(&one) {
            built.push(one);
        }
    }
    if let Some(exports) = &exports {
        exports.remove_unused_archives();
    }
    terminal.result(&built, || built.iter().map(line).collect());
    Ok(0)
}

impl Arguments {
    /// Returns what to build for `path`: a task with this command's flags, or each of a sweep's tasks with each of its
    /// agents.
    fn targets(&self, path: &Path) -> Result<Vec<(Arc<Task>, Options)>> {
        let (images, allow_host, consent) = (self.images.clone(), self.allow_host.clone(), self.consent.clone());
        let container = ContainerOptions { images, allow_host, consent, ..ContainerOptions::default() };
        if !SweepFile::is_at(path) {
            let options = Options { agent: self.agent.clone(), container, ..Options::default() };
            return Ok(vec![(Arc::new(self.task_options.load(path)?), options)]);
        }
        let AgentOptions { name, agent_version, agent_path } = &self.agent;
        if name.is_some()
            || agent_version.is_some()
            || agent_path.is_some()
            || !self.task_options.keys(path)?.is_empty()
        {
            return Err(Error::usage(format!(
                "the flags about a task or an agent cannot apply to the sweep {}",
                path.display()
            ))
            .with_mend("write them in its entries"));
        }
        let SweepFile { tasks, mut agents, .. } = SweepFile::read(path)?;
        agents.iter_mut().for_each(|(_, options)| options.container.overlay(&container));
        Ok(tasks.iter().flat_map(|task| agents.iter().map(|(_, options)| (task.clone(), options.clone()))).collect())
    }
}

fn line(Built { task, pins, exported_bytes }: &Built) -> String {
    let exported = exported_bytes.map(|bytes| format!("; exported ({})", units::show_size(bytes))).unwrap_or_default();
    plain(match pins.agent_image.as_ref().zip(pins.task_image.as_ref()) {
        Some((agent_image, task_image)) => format!("{task}: {agent_image} is ready, on {task_image}{exported}\n"),
        None => format!("{task}: it is local, and has no image\n"),
    })
}

/// Returns the settings of the container that fills the task's cache, or `None` if it is not to be filled.
async fn cache_fill_settings(
    given: &ContainerOptions,
    task: &Task,
    context: &RunContext,
) -> Result<Option<ContainerSettings>> {
    let ContainerOptions { images, allow_host, consent, .. } = given;
    if task.environment.cache.is_none() {
        return Ok(None);
    }
    if allow_host.is_empty() && !consent.grant.contains(&Grant::Network) {
        let is_ready = is_cache_ready(context.connect().await?, task).await?;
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
